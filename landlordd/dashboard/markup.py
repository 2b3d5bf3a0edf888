"""Builds HTML and SVG for a page that has no script. Text enters here and nowhere else, always as text."""

import html
from dataclasses import dataclass

from landlordd.spec.text import defuse


@dataclass(frozen=True)
class Markup:
    """This is HTML that `element` made, as opposed to text."""

    html: str


def element(selector: str, *children: Markup | str | None, **attributes: str | float | None) -> Markup:
    """`selector` is "tag.class.class". An underscore in an attribute's name stands for a hyphen."""
    tag, *classes = selector.split(".")
    tag = tag or "div"
    attributes["class"] = " ".join(classes) or None
    values = {name.replace("_", "-"): value for name, value in attributes.items() if value is not None}
    listed = "".join(f' {name}="{_escaped(value)}"' for name, value in values.items())
    inner = "".join(child.html if isinstance(child, Markup) else _escaped(child) for child in children if child)
    return Markup(f"<{tag}{listed}>{inner}</{tag}>")


def _escaped(value: str | float) -> str:
    return html.escape(defuse(value)) if isinstance(value, str) else f"{round(value, 2):g}"
