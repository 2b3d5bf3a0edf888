"""The files in examples/ run as their first lines say."""

import shutil
from pathlib import Path

from landlordd.testing import bash, call, claim, offered, output, plan, verdict, write
from tests.support.engines import contract
from tests.support.repositories import commit, git, repository

EXAMPLES = Path(__file__).parents[3] / "examples"
PYTHON_PROJECT = {
    "pyproject.toml": b'[project]\nname = "report"\nversion = "1"\n',
    "src/report.py": b"def width(rows):\n    return max(map(len, rows))\n",
    "tests/test_report.py": b"from report import width\n\ndef test_width():\n    assert width(['ab']) == 2\n",
}
REGRESSION = "from report import width\n\ndef test_no_rows():\n    assert width([]) == 0\n"
FIX = call("file_edit", path="src/report.py", old="rows))", new="rows), default=0)")


def submit(daemon, example, source, *arguments, status=0):
    """`default` has pytest, and pip builds there with no network."""
    daemon.configure(defaults={"setup_network": "none"})
    return daemon.json("submit", "-f", EXAMPLES / example, "--source", source, *arguments, status=status)


def changed(result):
    return [file["path"] for file in result["changes"]["listed"]]


def test_postgresql(idle_daemon, model):
    source = EXAMPLES / "postgresql"
    constraint = call("file_edit", path="schema.sql", old="bigint NOT NULL", new="bigint NOT NULL CHECK (cents >= 0)")
    model.script(offered("emit_plan"), [plan(contract("a", {"name": "done", "verify": "python -m pytest -q"}))])
    model.script("<a>", [bash("psql -Atc 'SELECT 6 * 7'") + claim("done"), constraint + claim("done")])

    result = submit(idle_daemon, "postgresql/job.yaml", source)

    query, rejection = model.requests_for("<a>")[1].results
    assert query.text.strip() == "42"
    assert "1 failed, 1 passed" in rejection.text
    assert changed(result) == ["schema.sql"]
    assert "2 passed" in result["checks"][0]["output"]


def test_fix_tests(idle_daemon, model, tmp_path):
    source = repository(tmp_path / "source", PYTHON_PROJECT | {"tests/test_regression.py": REGRESSION.encode()})
    model.script(offered("emit_plan"), [plan(contract("a"))])
    model.script("<a>", [FIX + claim("done")])

    result = submit(idle_daemon, "fix-tests.yaml", source)

    assert changed(result) == ["src/report.py"]
    assert "2 passed" in result["checks"][0]["output"]


def test_node(idle_daemon, tmp_path):
    source = shutil.copytree(Path(__file__).with_name("slugs"), tmp_path / "source")

    assert "pass 2" in submit(idle_daemon, "node.yaml", source, "--check")["checks"][0]["output"]


def test_test_first(idle_daemon, model, tmp_path):
    source = repository(tmp_path / "source", PYTHON_PROJECT)
    reproduce = write("tests/test_regression.py", REGRESSION)
    model.script("Show the bug with a test", [claim("test-fails"), reproduce + claim("test-fails")])
    model.script(offered("emit_verdict"), [verdict(True, "It shows the crash")])
    model.script("Fix the bug that", [FIX + claim("test-passes")])

    result = submit(idle_daemon, "test-first.yaml", source)

    assert changed(result) == ["src/report.py", "tests/test_regression.py"]
    assert list(result["tenants"]) == ["reproduce", "fix"]


def test_review_branch(idle_daemon, model, tmp_path):
    source = repository(tmp_path / "source", PYTHON_PROJECT)
    git(source, "switch", "--quiet", "--create", "topic")
    commit(source, {"src/report.py": b"def width(rows):\n    return min(map(len, rows))\n"})
    finding = {"path": "src/report.py", "line": 2, "fault": "min gives the narrowest row"}
    model.script("Review the change", [bash("git diff base"), output([finding])])

    result = submit(idle_daemon, "review-branch.yaml", source, "--base", "main")

    assert "+    return min(" in model.requests[1].results[0].text
    assert result["tenants"]["review"]["output"] == [finding]
