"""Puts the modules and styles of web/ into one page that loads nothing else.

A page in a single file cannot import, so each module becomes a function that returns its exports. That asks
two things of a module: it imports with `import { a, b } from "./x.js";`, and it exports by declaration.
"""

import base64
import hashlib
import html
import json
import re
from dataclasses import dataclass
from pathlib import Path

from landlordd.dashboard.markup import Markup
from landlordd.spec.text import defuse

_WEB = Path(__file__).with_name("web").resolve()
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{title}</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
_APP = """\
<noscript><pre>{fallback}</pre></noscript>
<div id="app"></div>
<dialog id="dialog" aria-labelledby="dialog-title"></dialog>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>"""


@dataclass(frozen=True)
class Page:
    """A page is a self-contained HTML document."""

    html: str
    policy: str
    """Under this content security policy, only the page's own script and style run, and no text can become markup."""


def dashboard_page() -> Page:
    return _page("live.js", "Landlord", "The dashboard needs JavaScript.", None, connect="'self'")


def report_page(title: str, summary: str, report: object) -> Page:
    """`summary` is what shows where scripts are blocked, as in some viewers of CI artifacts."""
    return _page("report.js", title, summary, report, connect="'none'")


def static_page(title: str, body: Markup, stylesheet: str) -> Page:
    """Return a page with no script. `stylesheet` is a file of web/ that adds to the dashboard's styles."""
    return _document(title, body.html, [*_styles(), _WEB / stylesheet], scripts="'none'", connect="'none'")


def _page(entry: str, title: str, fallback: str, data: object, *, connect: str) -> Page:
    script = _linked(_WEB / entry)
    body = _APP.format(
        fallback=html.escape(defuse(fallback)),
        # With no "<" in it, nothing can end the element early.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )
    return _document(title, body, _styles(), scripts=_hash(script), connect=connect)


def _styles() -> list[Path]:
    return sorted(_WEB.glob("styles/*.css"))


def _document(title: str, body: str, styles: list[Path], *, scripts: str, connect: str) -> Page:
    style = "".join(path.read_text(encoding="utf-8") for path in styles)
    policy = (
        f"default-src 'none'; script-src {scripts}; style-src {_hash(style)}; img-src data:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    text = _PAGE.format(
        policy=policy,
        title=html.escape(defuse(title)),
        icon=base64.b64encode((_WEB / "icon.svg").read_bytes()).decode(),
        style=style,
        body=body,
    )
    return Page(text, policy)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _linked(entry: Path) -> str:
    """Return the entry module's code, preceded by all that it imports."""
    modules: dict[str, str] = {}

    def link(path: Path) -> str:
        name = f'modules["{path.resolve().relative_to(_WEB)}"]'
        if name not in modules:
            source = path.read_text(encoding="utf-8")
            exports = ", ".join(found[2] for found in _EXPORT.finditer(source))
            body = _IMPORT.sub(lambda found: f"const {found[1]} = {link(path.parent / found[2])};", source)
            body = _EXPORT.sub(r"\1", body)
            modules[name] = f"{name} = (() => {{\n{body}\nreturn {{ {exports} }};\n}})();\n"
        return name

    link(entry)
    return "\nconst modules = {};\n" + "".join(modules.values())
