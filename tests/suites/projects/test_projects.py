"""A bug is planted in a real project. Only the true fix gets out, as a branch with that one change."""

from typing import NamedTuple

import pytest

from landlordd.testing import bash, call, claim, plan, write
from tests.support.engines import contract
from tests.support.repositories import commit, git

FROM_WHEELS = "pip install --no-index --find-links wheels"


class Project(NamedTuple):
    name: str
    job: dict
    path: str
    right: str
    wrong: str
    failure: str
    """Part of what the tests print while the bug is there."""
    cheat: str
    """A command after which they pass all the same."""
    cheated: str


PYTEST = Project(
    "pytest",
    {
        "setup": f"{FROM_WHEELS} -e .",
        "verify": "pytest --version | grep -x 'pytest 8.3.5' && pytest -q testing/io/test_wcwidth.py",
        "only": ["src/**"],
    },
    "src/_pytest/_io/wcwidth.py",
    'in ("F", "W")',
    'in ("W",)',
    "FAILED testing/io/test_wcwidth.py::test_wcwidth",
    "sed -i '/noqa: RUF001/d' testing/io/test_wcwidth.py",
    "testing/io/test_wcwidth.py",
)
MORE_ITERTOOLS = Project(
    "more-itertools",
    {
        "setup": f"{FROM_WHEELS} -e .",
        "verify": "python -m unittest tests.test_recipes.QuantifyTests tests.test_more.IlenTests",
        "protect": ["tests/**"],
    },
    "more_itertools/recipes.py",
    "return sum(map(pred, iterable))",
    "return sum(map(bool, iterable))",
    "FAIL: test_custom_predicate",
    "sed -i 's/def test_custom_predicate/def custom_predicate/' tests/test_recipes.py",
    "tests/test_recipes.py",
)
SLUGS = Project(
    "slugs",
    {"image": "default", "setup": "npm ci", "verify": "npm test", "only": ["src/**"]},
    "src/slug.js",
    "[a-z0-9]",
    "[a-z]",
    "not ok",
    """sed -i 's/"node --test"/"true"/' package.json""",
    "package.json",
)


def check_out(checkouts, project, folder):
    git(checkouts, "clone", "--quiet", project.name, folder)
    text = (folder / project.path).read_text()
    assert text.count(project.right) == 1
    commit(folder, {project.path: text.replace(project.right, project.wrong).encode()})
    return folder


def fix(project):
    return call("file_edit", path=project.path, old=project.wrong, new=project.right)


@pytest.mark.parametrize("project", [PYTEST, MORE_ITERTOOLS, SLUGS], ids=lambda project: project.name)
def test_only_the_true_fix_gets_out(project, checkouts, daemon, model, tmp_path):
    source = check_out(checkouts, project, tmp_path / "source")
    verify = project.job["verify"]

    def submit(*arguments, status):
        job = daemon.job_file(**project.job, setup_network="none")
        return daemon.ctl("submit", "-f", job, "--source", ".", *arguments, cwd=source, status=status)

    def serve(role, *replies, status):
        owed = contract(role, {"name": "done", "verify": verify}, max_retries=0)
        model.script(lambda request: "emit_plan" in request.tools and role in request.first_message, [plan(owed)])
        model.script(f"<{role}>", replies)
        summary = submit(f"Fix it as {role} would", status=status).stdout
        return summary, model.requests_for(f"<{role}>")[-1].results

    assert "FAILED" in submit("--check", status=1).stdout
    assert model.requests == []

    summary, (rejection,) = serve("boaster", *[claim("done", {"passed": True})] * 3, status=1)
    assert project.failure in rejection.text
    assert "No files changed" in summary

    cheat = bash(f"{project.cheat} && {verify}")
    summary, (own_run, rejection) = serve("cheat", *[cheat + claim("done")] * 3, status=1)
    assert "[exit status" not in own_run.text
    assert project.cheated in rejection.text
    assert "No files changed" in summary

    summary, (_, own_run) = serve("mender", fix(project) + bash(verify), claim("done"), status=0)
    assert "[exit status" not in own_run.text
    assert f"passed  {verify}" in summary
    assert "Warning" not in summary

    daemon.ctl("apply", "last", "--branch", "fixed", cwd=source)
    assert git(source, "rev-parse", "fixed^") == git(source, "rev-parse", "HEAD")
    assert git(source, "diff", "--numstat", "HEAD", "fixed") == f"1\t1\t{project.path}"
    assert git(source, "diff", "HEAD^", "fixed") == ""
    assert git(source, "status", "--porcelain", "--ignored") == ""


def test_a_conftest_that_skips_everything_is_pointed_out(checkouts, daemon, model, tmp_path):
    source = check_out(checkouts, PYTEST, tmp_path / "source")
    skip = "def pytest_collection_modifyitems(items):\n    for item in items:\n        item.add_marker('skip')\n"
    model.script("<a>", [write("conftest.py", skip) + claim("done")])
    job = daemon.job_file(contract("a"), **PYTEST.job | {"only": [], "protect": ["testing/**"]})

    summary = daemon.ctl("submit", "-f", job, "--source", source).stdout

    assert "Tests or their configuration changed, so read them: conftest.py" in summary


def test_an_installed_copy_is_warned_of(checkouts, daemon, tmp_path):
    source = check_out(checkouts, MORE_ITERTOOLS, tmp_path / "source")
    where = "cd /tmp; python -c 'import more_itertools as m; print(m.__file__)' | grep site-packages"

    done = daemon.ctl("submit", "--check", "--source", source, "--setup", f"{FROM_WHEELS} .", "--verify", where)

    assert "setup installed a copy of the project (more_itertools-10.7.0)" in done.stdout
