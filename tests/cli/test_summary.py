import shlex

import pytest

from landlordd.cli.progress import PlainProgress
from landlordd.cli.summary import summary
from landlordd.spec.events import Event
from landlordd.spec.format import dollars
from landlordd.spec.result import JobResult
from landlordd.spec.states import ReasonCode


def event(kind, **fields):
    return Event(seq=1, time="2026-01-01T00:00:00Z", job="k3x9qa", type=kind, **fields)


def summed_up(**fields):
    return "\n".join(summary(JobResult(**{"id": "k3x9qa", "status": "partial"} | fields)))


@pytest.mark.parametrize("code", ReasonCode)
def test_every_failure_ends_with_what_to_do_next(code):
    assert "Next:\n  landlordctl " in summed_up(reason_code=code, reason="why")


@pytest.mark.parametrize(
    ("cap", "flag"),
    [
        ("max_dollars", "--max-dollars 4"),
        ("max_steps", "--max-steps N"),
        ("max_minutes", "--max-minutes N"),
        ("quota", ""),
    ],
)
def test_the_cure_for_a_spent_budget_raises_the_cap_that_was_hit(cap, flag):
    assert f"landlordctl resume k3x9qa {flag} " in summed_up(reason_code="budget", spent_cap=cap, max_dollars=2)


def test_the_summary_says_what_was_not_checked_left_out_or_unconfirmed():
    text = summed_up(
        changes={"files": 1, "listed": [{"path": "conftest.py", "kind": "added"}], "tests_touched": ["conftest.py"]},
        left_out=["docs"],
        warnings=["lib/util.py is ignored"],
        cost={"dollars": 1, "unconfirmed_dollars": 0.5},
    )
    assert "No verify command ran" in text
    assert "so read them: conftest.py" in text
    assert "the work of docs" in text
    assert "Warning: lib/util.py is ignored" in text
    assert "at most $0.50 more" in text


def test_among_many_tenants_the_failed_one_is_shown_and_its_role_is_safe_to_paste():
    role = "-x $(touch y)"
    tenants = {f"t{n}": {"status": "complete"} for n in range(300)} | {role: {"status": "escalated"}}
    lines = summed_up(reason_code="escalated", tenants=tenants).split("\n")
    assert len(lines) < 40
    assert lines[2].startswith(f"  {role}")
    [command] = [line for line in lines if "landlordctl logs" in line]
    assert shlex.split(command, comments=True) == ["landlordctl", "logs", "k3x9qa", "--", role]


def test_text_from_a_tenant_cannot_begin_a_line_or_be_read_as_a_template():
    forged = "{job}\nJob k3x9qa is complete."
    view = PlainProgress()
    lines = view.lines(event("tool_called", role="a", tool="bash", text=forged))
    lines += view.lines(event("check_finished", command="make", passed=False, seconds=1, output=forged))
    assert lines[0].endswith("[a] bash {job} Job k3x9qa is complete.")
    assert lines[2:] == ["    | {job}", "    | Job k3x9qa is complete."]


def test_a_refused_host_is_told_once_and_with_a_cure_only_where_there_is_one():
    view = PlainProgress()
    refused = event("egress_denied", host="example.com", port=443, reason="no", allow="example.com")
    assert view.lines(refused)[1:] == ["    to allow it: landlordctl allow k3x9qa example.com"]
    assert view.lines(refused) == []
    assert view.lines(event("egress_denied", host="localhost", port=80, reason="no", allow=None))[1:] == []


def test_small_sums_keep_their_digits():
    assert [dollars(n) for n in (0, 0.0042, 0.05, 0.126, 1234.5)] == ["$0.00", "$0.0042", "$0.05", "$0.13", "$1,234.50"]


def check(before=None, command="pytest -q", passed=True, output=""):
    return {"command": command, "passed": passed, "before": before, "output": output}


MAIN = {"main": {"status": "complete"}}
ONE_FILE = {"files": 1, "listed": [{"path": "a.py", "kind": "added"}]}


@pytest.mark.parametrize(
    ("evidence", "checks", "sentence"),
    [
        (
            "proven",
            [check("passed", "ruff check"), check("failed")],
            "Proven: `pytest -q` fails without this change and passes with it.",
        ),
        ("checked", [check("passed")], "Checked, not proven: `pytest -q` passes without this change too."),
        (
            "checked",
            [check("passed"), check("passed", "mypy")],
            "Checked, not proven: `pytest -q` and 1 other check pass without this change too.",
        ),
        ("checked", [check()], "Checked, not proven: `pytest -q` passes, but was not run without this change."),
        ("unchecked", [], "Not checked: no verify command ran on this change."),
        ("unchanged", [check("passed")], "No file changed."),
    ],
)
def test_a_complete_job_leads_with_its_evidence_and_then_its_summary(evidence, checks, sentence):
    text = summed_up(status="complete", evidence=evidence, checks=checks, tenants=MAIN, summary="I did it.\nProven.")
    assert text.split("\n")[:6] == [
        "Job k3x9qa is complete.",
        sentence,
        "",
        "Summary:",
        "    | I did it.",
        "    | Proven.",
    ]


def test_a_plan_or_a_check_of_the_environment_is_not_blamed_for_changing_nothing():
    text = summed_up(status="complete", evidence="unchanged", summary="No agent gave a summary, and no file changed.")
    assert text.startswith("Job k3x9qa is complete.\n\nCost")


def test_an_answer_is_shown_once():
    tenants = {"main": {"status": "complete", "output": "It is a heap.", "summary": "It is a heap."}}
    text = summed_up(status="complete", evidence="unchanged", tenants=tenants, summary="It is a heap.")
    assert text.count("It is a heap.") == 1


@pytest.mark.parametrize("baseline_passed", [True, False])
def test_an_agent_that_gave_up_asks_its_question_once(baseline_passed):
    words = "No such file.\nDid you mean b.py?"
    tenants = {
        "a": {"status": "complete", "summary": "Added a."},
        "b": {"status": "escalated", "gave_up": True, "summary": words, "last_error": words},
    }
    text = summed_up(
        reason_code="escalated",
        cause="gave_up",
        reason=words,
        tenants=tenants,
        summary=f"a: Added a.\n\nb: {words}",
        baseline=check(passed=baseline_passed, output="less: not found"),
    )
    assert text.startswith("Job k3x9qa is partial. An agent gave up and needs your answer:\n    | No such file.\n")
    assert (text.count("Did you mean"), text.count("a: Added a.")) == (1, 1)
    assert "Next:\n  landlordctl resume k3x9qa --hint" in text
    assert "landlordctl diff k3x9qa b " in text
    assert ("resume k3x9qa --verify" in text, "| less: not found" in text) == (not baseline_passed,) * 2


@pytest.mark.parametrize(
    ("reason", "headline"),
    [
        ("api escalated: the model refused", "api could not finish: the model refused"),
        (
            "`make` still fails after 4 attempts by integrate#2\nError 1",
            "`make` still fails after 4 attempts by the agent that fixes the merged files",
        ),
    ],
)
def test_a_failure_is_told_in_ordinary_words(reason, headline):
    tenants = {"integrate#2": {"status": "escalated", "checkpoints": ["integrated"]}}
    checks = [check(command="make", passed=False, output="Error 1")]
    text = summed_up(reason_code="escalated", reason=reason, tenants=tenants, checks=checks, changes=ONE_FILE)
    assert text.startswith(f"Job k3x9qa is partial: {headline}\n")
    assert text.count("| Error 1") == 1
    assert "resume k3x9qa --verify" in text


def test_the_baseline_shows_its_output_only_if_it_fails():
    fields = {"command": "make", "output": "one\ntwo", "seconds": 2, "cached": False}
    [passed] = PlainProgress().lines(event("baseline_finished", passed=True, **fields))
    failed = PlainProgress().lines(event("baseline_finished", passed=False, **fields))
    assert passed.endswith("baseline: `make` passes on the starting files (2.0 s)")
    assert "`make` already fails" in failed[0]
    assert failed[1:] == ["    | one", "    | two"]


def test_a_job_shows_its_name_labels_and_pull_request_only_if_it_has_them():
    pull = {"number": 7, "url": "https://forge.example.com/pulls/7", "branch": "b"}
    text = summed_up(name="refunds", labels=["night", "money"], pull_request=pull)
    assert "\nName: refunds\nLabels: night, money\nPull request: https://forge.example.com/pulls/7\n" in text
    assert not any(title in summed_up() for title in ("Name", "Labels", "Pull request"))
