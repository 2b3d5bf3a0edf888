"""The shim's source, as the host sends it."""

import ast
from pathlib import Path

from landlordd import shim
from landlordd.sandbox.program import without_docstrings


def test_only_docstrings_are_left_out_of_the_shim():
    paths = list(Path(shim.__file__).parent.rglob("*.py"))
    assert paths
    for path in paths:
        source = path.read_text()
        expected = ast.parse(source)
        for node in ast.walk(expected):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        sent = without_docstrings(source)
        assert ast.dump(ast.parse(sent)) == ast.dump(expected), path
        assert sent.count("\n") == source.count("\n")
