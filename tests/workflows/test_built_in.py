"""`review`, `best-of-n` and `migrate`, and named workflows from the command line."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from landlordd.engine.workflows import catalog
from landlordd.spec.errors import BadInput
from landlordd.testing import bash, claim, output, refuse, say, write
from tests.support.repositories import commit, repository
from tests.support.workflows import script, script_migration

pytestmark = pytest.mark.slow


@pytest.mark.fast
async def test_migrate_delivers_what_passed_and_a_resume_runs_the_rest(workflows, rig, model):
    failing = {"src/it's.txt"}
    script_migration(model, failing)
    source = {"src/a.txt": "old\n", "src/it's.txt": "old\n", "other.txt": "old\n"}
    args = {"files": "src/*.txt", "verify": "grep -q new {file}", "max_retries": 0}

    result = await workflows.run("migrate", args, goal="Renew it.", source=source)
    assert (result.status, result.value) == ("partial", {"migrated": 1, "failed": ["src/it's.txt"]})
    assert rig.files(result.id) == source | {"src/a.txt": "new\n"}

    failing.clear()
    model.requests.clear()
    result = await rig.resume(result.id)
    assert (result.status, result.value, len(model.requests)) == ("complete", {"migrated": 2, "failed": []}, 2)
    assert rig.files(result.id) == source | {"src/a.txt": "new\n", "src/it's.txt": "new\n"}


@pytest.mark.fast
async def test_best_of_n_keeps_the_smallest_change_that_passes_where_no_script_judges(workflows, rig, model):
    candidates = [
        [write("answer", "42\nand more\n"), claim("done")],
        [write("answer", "41"), refuse()],
        [write("answer", "42\n"), claim("done")],
    ]
    model.script("Answer it.", *candidates)
    result = await workflows.run("best-of-n", goal="Answer it.", verify="grep -q 42 answer")
    assert (result.status, result.value) == (
        "complete",
        {"winner": "candidate-3", "passed": ["candidate-3", "candidate-1"]},
    )
    assert result.tenants["candidate-2"].status == "escalated"
    assert rig.files(result.id) == {"answer": "42\n"}


def is_judge(request):
    return "Whose work is best?" in request.first_message


def candidates(model, *changes):
    model.script("Answer it.", *([*(write(*each) for each in files.items()), claim("done")] for files in changes))


@pytest.mark.fast
async def test_best_of_n_prefers_proven_work_and_then_asks_a_judge(workflows, rig, model):
    test = {"tests/a.sh": "grep -q 42 answer\n"}
    candidates(model, {"answer": "42\n"}, test | {"answer": "42\n"}, test | {"answer": "42\nin all cases\n"}, {})
    model.script(is_judge, [output({"winner": "candidate-3", "reason": "It covers all cases."})])
    verify = 'for each in tests/*.sh; do sh "$each" || exit; done'

    result = await workflows.run("best-of-n", {"n": 4}, goal="Answer it.", verify=verify, source={"tests/0.sh": ""})

    assert result.value == {"winner": "candidate-3", "passed": [f"candidate-{number}" for number in (3, 2, 1, 4)]}
    assert (result.status, result.evidence, len(result.tenants)) == ("complete", "proven", 4)
    assert rig.files(result.id)["answer"] == "42\nin all cases\n"
    assert "It covers all cases." in result.summary
    [judge] = model.requests_for(is_judge)
    assert ("+in all cases" in judge.first_message, "candidate-1" in judge.first_message) == (True, False)
    assert "Answer it." in judge.system


@pytest.mark.fast
@pytest.mark.parametrize(
    ("second", "args", "budget", "judged"),
    [
        ("4\n2\n", {}, {}, 1),
        ("4\n2\n", {"judge": False}, {}, 0),
        ("4\n2\n", {}, {"max_steps": 4}, 0),
        ("4\n2\n", {"judge": "claude-fable-5-1", "models": ["fast"]}, {"max_dollars": 0.05}, 0),
        ("42\n", {}, {}, 0),
    ],
    ids=["refuses", "unwanted", "no steps", "no money", "all alike"],
)
async def test_best_of_n_delivers_the_smallest_change_with_no_verdict(workflows, model, second, args, budget, judged):
    candidates(model, {"answer": "42\n"}, {"answer": second})
    model.script(is_judge, [refuse()])

    result = await workflows.run(
        "best-of-n", {"n": 2} | args, goal="Answer it.", verify="test -e answer", budget=budget
    )

    assert (result.status, result.value["winner"]) == ("complete", "candidate-1")
    assert len(model.requests_for(is_judge)) == judged


@pytest.mark.fast
async def test_best_of_n_on_another_provider_is_judged_there_and_by_no_candidates_script(workflows, rig, model):
    texts = iter(["4\n2\n", "42\n"])
    model.script(lambda _: True, lambda request: claim("done") if request.turn else write("answer", next(texts, "")))

    args = {"n": 2, "models": ["ollama:m"]}
    result = await workflows.run("best-of-n", args, goal="Answer it.", verify="test -e answer")

    assert (result.status, rig.files(result.id)) == ("complete", {"answer": "42\n"})
    assert (len(model.requests), list(model.bill)) == (4, ["m"])


@pytest.fixture(scope="module")
def review():
    return SimpleNamespace(**runpy.run_path(str(Path(catalog.__file__).with_name("builtin") / "review.py")))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("sizes", "team"),
    [([], 0), ([100] * 12, 1), ([10**6], 1), ([20_000] * 3, 3), ([2000] * 50, 5), ([20_000] * 100, 12)],
)
def test_review_sizes_its_team_to_the_change(review, sizes, team):
    diffs = {f"{number:03}.py": {"hunks": "x" * size, "cut": False} for number, size in enumerate(sizes)}

    shares = review.share_out(list(diffs), diffs)

    assert (len(shares), [path for share in shares for path in share]) == (team, list(diffs))


@pytest.mark.fast
def test_review_merges_reports_of_one_fault_and_loses_no_words(review):
    def at(line, problem, severity="low", path="a.py"):
        return {"path": review.plain(path), "line": line, "severity": severity, "problem": problem}

    first = [at(5, "divides by zero"), at(5, "divides by zero"), at(20, "the file is never closed"), at(20, "is slow")]
    second = [at(5, "crashes on []", "high", "/workspace/a.py"), at(22, "the file is never closed", path="./a.py")]
    third = [at(5, "divides by zero", path="b.py"), at(7, "a wrong name")]

    assert review.without_duplicates([first, None, second, third]) == [
        at(5, "crashes on []", "high") | {"also": ["divides by zero"]},
        at(7, "a wrong name"),
        at(20, "the file is never closed"),
        at(20, "is slow"),
        at(5, "divides by zero", path="b.py"),
    ]


def test_review_keeps_the_findings_that_are_not_refuted(shared_daemon, tmp_path):
    source = repository(tmp_path / "source", {"same.py": b"x = 1\n", "sum.py": b"total = a + b\n"})
    commit(source, {"sum.py": b"total = a - b\n"})
    model = shared_daemon.model
    real, false = (
        {"path": "sum.py", "line": 1, "severity": "high", "problem": text} for text in ("subtracts", "is slow")
    )
    model.script(
        "Review the changes to these files", [bash("git diff base -- sum.py"), output({"findings": [false, real]})]
    )
    model.script("sum.py:1:\nsubtracts", [output({"refuted": False, "evidence": "1 and 2 give -1"})])
    model.script("sum.py:1:\nis slow", [output({"refuted": True, "evidence": "it is not"})])

    result = shared_daemon.json("submit", "--workflow", "review", "--source", source, "--base", "HEAD~")
    assert result["value"] == {"findings": [real | {"evidence": "1 and 2 give -1"}], "reviewed": 1, "not_reviewed": []}
    assert "+total = a - b" in model.requests_for("Review the changes to these files")[1].results[0].text
    assert "+total = a - b" in model.requests_for("Review the changes to these files")[0].first_message
    printed = shared_daemon.ctl("status", result["id"]).stdout
    assert "1. sum.py:1 (high)\n    |    subtracts\n    |    Evidence: 1 and 2 give -1" in printed
    assert '"findings"' not in printed


@pytest.mark.e2e
def test_named_workflows_are_listed_nested_and_resumed_from(idle_daemon, model, tmp_path):
    (folder := tmp_path / "workflows").mkdir()
    meta = 'meta = {"name": "greet", "description": "Says hello"}\n'
    (folder / "hello.py").write_text(meta + script('return await wf.agent(f"Greet {wf.args}")'))
    (folder / "broken.py").write_text("def")
    (mine := tmp_path / "mine.py").write_text(script('return await wf.workflow("greet", wf.args) + typo'))
    (tmp_path / "args.json").write_text(json.dumps("you"))
    model.script("Greet you", [write("hello.txt", ""), say("Hello")])
    idle_daemon.configure(workflows_dir=folder, max_tenants=1)
    daemon = idle_daemon.start()

    rows = [line.split(maxsplit=1) for line in daemon.ctl("workflows").stdout.splitlines()[1:]]
    assert [name for name, _ in rows] == ["best-of-n", "broken", "greet", "migrate", "review"]
    assert rows[1:3] == [
        ["broken", "cannot run: broken.py, line 1: SyntaxError: invalid syntax def"],
        ["greet", "Says hello"],
    ]

    failed = daemon.ctl("submit", "--workflow", mine, "--args", "@args.json", status=1)
    assert 'File "mine.py", line 4, in run' in failed.stdout
    mine.write_text(mine.read_text().replace("typo", '"!"'))
    result = daemon.json("submit", "--workflow", mine, "--resume-from", "last")
    assert (result["value"], result["cost"]["steps"], result["changes"]["files"]) == ("Hello!", 0, 1)


@pytest.mark.fast
async def test_args_that_do_not_fit_are_refused(workflows):
    for name, args, complaint in [
        ("migrate", {"files": "a.py", "verfy": "false"}, "'verfy' was unexpected"),
        ("migrate", None, "'files' is a required property"),
        ("best-of-n", {"n": "2"}, "args.n: "),
        ("best-of-n", {"models": "fast"}, "args.models: "),
        ("best-of-n", {"models": '["fast"]'}, "a string stands where"),
        ("review", ["a.py"], "is not of type 'object'"),
    ]:
        with pytest.raises(BadInput, match=f"{complaint}.*landlordctl workflows {name}"):
            await workflows.submit(name, args, goal="Go")

    async def flow(wf):
        await wf.workflow("review", {"modle": "fast"})

    assert "'modle' was unexpected" in (await workflows.run(flow)).reason
