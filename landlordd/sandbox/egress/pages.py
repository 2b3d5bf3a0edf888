"""Turns a fetched body into text for a model. Any server may have written it."""

import lxml.etree
import lxml.html
from inscriptis.css_profiles import CSS_PROFILES  # type: ignore[import-untyped]
from inscriptis.html_engine import Inscriptis  # type: ignore[import-untyped]
from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]

# Far more than the text that is kept needs, and few enough that no layout takes long.
_MAX_ELEMENTS = 10_000
# Aligned columns and nested lists pad every line, and so could turn a small page into gigabytes of spaces.
_FLATTENED = {"table": "div", "tr": "div", "td": "span", "th": "span", "ul": "div", "ol": "div"}
_LAYOUT = ParserConfig(css=CSS_PROFILES["strict"], display_links=True)


def page_text(body: bytes, kind: str, charset: str | None) -> str | None:
    """None if it is not text."""
    try:
        text = body.decode(charset or "utf-8-sig", errors="replace")
    except (LookupError, ValueError):
        text = body.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        return None
    return _html_text(text) if kind in ("text/html", "application/xhtml+xml") else text


def _html_text(html: str) -> str:
    # As bytes, since lxml takes no str that begins with an XML declaration.
    root = lxml.etree.fromstring(html.encode(errors="replace"), lxml.html.HTMLParser(encoding="utf-8"))
    if root is None:
        return ""
    lxml.etree.strip_tags(root, lxml.etree.Comment, lxml.etree.ProcessingInstruction)
    lxml.etree.strip_elements(root, "script", "style", "svg", "nav", "template", with_tail=False)
    lxml.etree.strip_attributes(root, "style", "value")
    for element in list(root.iter())[_MAX_ELEMENTS:]:
        element.clear()
        element.tag = "surplus"
    lxml.etree.strip_elements(root, "surplus")
    for element in list(root.iter(*_FLATTENED)):
        element.tag = _FLATTENED[str(element.tag)]
        element.tail = " " + (element.tail or "")
    lines = Inscriptis(root, _LAYOUT).get_text().splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip())
