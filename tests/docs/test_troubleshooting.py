"""Every message that docs/troubleshooting.md quotes is still in the source.

Each line of a `text` block is one message. `…` stands for a part that varies.
The source may join two strings after a colon or a backtick.
"""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.fast

ROOT = Path(__file__).parents[2]


def strings_in(source):
    """Return a module's string literals. Docstrings and comments are left out, since no user sees them."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [value for value in constants if isinstance(value, str)]


def can_print(source, message):
    """Say whether this one module holds every fixed part of the message. Most modules need no parsing."""
    if not all(word in source for word in re.findall(r"\w+", message)):
        return False
    strings = strings_in(source)
    parts = [part.strip() for part in re.split("…|: |` ", message)]
    return all(any(part in string for string in strings) for part in parts)


def test_each_quoted_message_is_in_the_source():
    blocks = re.findall(r"```text\n(.*?)```", (ROOT / "docs/troubleshooting.md").read_text(), re.DOTALL)
    messages = [line for block in blocks for line in block.splitlines()]
    sources = [path.read_text() for path in ROOT.glob("landlordd/**/*.py")]

    assert messages
    assert [message for message in messages if not any(can_print(source, message) for source in sources)] == []


def test_a_message_that_was_reworded_or_is_only_in_a_docstring_is_not_found():
    source = '"""The engine is down."""\nfail(f"Docker is not running at {url}: " "start it")'

    assert can_print(source, "Docker is not running at …: start it")
    assert not can_print(source, "Docker is running at …")
    assert not can_print(source, "The engine is down")
