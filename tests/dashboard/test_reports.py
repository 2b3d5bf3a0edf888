"""What a report holds, and that others' text stays text in it."""

import json
import re

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from landlordd.client.markdown import MAX_BYTES, as_markdown
from landlordd.dashboard.page import report_page
from landlordd.engine.views.report import report_of
from landlordd.spec.paths import EXECUTABLE, FILE, LINK
from landlordd.spec.result import Check
from landlordd.spec.states import JobStatus
from landlordd.spec.views import Report
from landlordd.store.snapshots.diffs import MAX_REVIEWED, review_of
from landlordd.store.snapshots.repository import FileEntry, Repository
from landlordd.testing import bash, claim, say
from tests.support.dashboards import ESCAPES, MARKDOWN, MARKUP
from tests.support.engines import contract

TIME = "2030-01-01T00:00:00.000Z"
PIECES = [*"`|\\\n\r *[]<>#-~&\"'", "```", "    ", "</details>", "<b>", "@octocat", "\u2028", ESCAPES]


def report_with(text, many=1):
    """`text` wherever a user, a model or a tenant has a say, between two words that mark it."""
    text = f"THEIRS{text}THEIRS"
    roles = [f"{number}{text}" for number in range(many + 1)]
    tenant = {"status": "escalated", "last_error": text, "checkpoints": [text], "agent": text}
    result = {
        "id": "abcdef",
        "status": "partial",
        "created": TIME,
        "name": text,
        "reason": text,
        "value": text,
        "summary": f"{text}.",
        "baseline": {"command": text, "passed": False, "output": text},
        "network": [text],
        "tenants": dict.fromkeys(roles, tenant),
        "changes": {"files": many, "listed": [{"path": text, "kind": "added"}] * many, "tests_touched": roles},
        "checks": [{"command": text, "passed": False, "output": text}] * many,
        "warnings": roles,
        "left_out": roles,
    }
    destination = {"host": text, "port": 1, "allowed": False, "connections": 1, "roles": roles, "time": TIME}
    overview = {"result": result, "now": TIME, "staff": [], "spans": [], "claims": []}
    overview["tenants"] = [{"role": role, "depends_on": roles[:number]} for number, role in enumerate(roles)]
    overview["destinations"] = [destination] * many
    rest = {"spend": {"points": [], "models": {}}, "checks": [], "activity": [], "review": None, "transcripts": {}}
    return Report(overview=overview, plan={"goal": text}, **rest)


def outside_code(markdown):
    """The HTML that it renders as, with all code taken out."""
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return re.sub("<code.*?</code>", "", rendered, flags=re.DOTALL)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.just(MARKUP + MARKDOWN))
def test_no_text_changes_what_markdown_renders_outside_code(text):
    markdown = as_markdown(report_with(text))

    assert outside_code(markdown) == outside_code(as_markdown(report_with("")))
    assert "THEIRS" not in outside_code(markdown)
    assert not re.search("[\x1b\x07\r\u202e]", markdown)
    assert re.search(r'```mermaid\nflowchart LR\n(  t\d\["[A-Za-z0-9 ]+"\]\n)+  t0 --> t1\n```', markdown)


@pytest.mark.parametrize(
    ("text", "many"),
    [("😀" * 9000, 19), ("`" * 9000, 19), ("x", 500), ("\x1b" * 9000, 1)],
    ids=["wide", "ticks", "many", "escapes"],
)
def test_markdown_fits_a_pull_request_and_keeps_every_section(text, many):
    markdown = as_markdown(report_with(text, many))

    assert len(markdown.encode()) <= MAX_BYTES
    assert outside_code(markdown).count("<h3>") == 8
    assert "THEIRS" not in outside_code(markdown)


def test_markdown_leads_with_the_evidence_and_keeps_its_command_in_code():
    report = report_with("")
    command = f"THEIRS{MARKDOWN}"
    proof = Check(command=command, passed=True, before="failed")
    ending = {"status": JobStatus.COMPLETE, "evidence": "proven", "reason": None, "checks": [proof]}
    report.overview.result = report.overview.result.model_copy(update=ending)
    markdown = as_markdown(report)

    assert re.fullmatch(r"\*\*Proven\*\*: `.*` fails without this change and passes with it\.", markdown.split("\n")[2])
    assert "(fails without the change)" in markdown
    assert "THEIRS" not in outside_code(markdown)


def test_markdown_names_the_job_its_outside_agent_and_its_question():
    report = report_with("x")
    report.overview.result.cause = "gave_up"
    markdown = as_markdown(report)

    assert " · agent: `THEIRSxTHEIRS` · name: `THEIRSxTHEIRS`\n" in markdown
    assert "### Its question\n\n```text\nTHEIRSxTHEIRS\n" in markdown


def test_no_text_leaves_its_place_in_the_page():
    text = f"</title></noscript></pre>{MARKUP}{ESCAPES}"
    html = report_page(text, text, {"said": text}).html
    page = lxml.html.fromstring(html)

    assert json.loads(page.get_element_by_id("data").text) == {"said": text}
    assert [element.tag for element in page.body.iter()] == [
        "body",
        "noscript",
        "pre",
        "div",
        "dialog",
        "script",
        "script",
    ]
    assert "\x1b" not in html


async def test_a_report_has_the_whole_job_and_no_value_of_its_variables(rig, model):
    secret, lines = "canary-one", "canary-two\ncanary-three"
    leak = 'echo "$KEY $LINES" | tee "$KEY.txt"'
    long_leak = "printf %2995s; echo $KEY; printf %9000s"
    model.script("<a>", [say(f"It is {secret}") + bash(leak), bash(long_leak), claim("done", {secret: lines})])
    env = {"KEY": secret, "LINES": lines, "STATE": "complete"}
    checkpoint = {"name": "done", "verify": 'echo "$KEY $LINES"'}
    result = await rig.run(contract("a", checkpoint), goal=f"Use {secret}", env=env)

    report = await report_of(rig.engine.journal(result.id), result, rig.engine.services.folders)
    document = report.model_dump_json()

    assert "canar" not in document + as_markdown(Report.model_validate_json(document))
    assert report.overview.result.status == report.overview.spans[-1].outcome == "complete"
    assert report.checks[0].output.startswith("[hidden] [hidden]")
    assert [(file.path, file.insertions) for file in report.review.files] == [("[hidden].txt", 2)]
    assert [line.kind for line in report.transcripts["a"]] == ["prompt", "text", *["call", "result"] * 3]
    assert report.spend.points[-1][1] == pytest.approx(result.cost.dollars) == sum(report.spend.models.values())
    assert [(claim.checkpoint, claim.passed) for claim in report.overview.claims] == [("done", True)]


def test_a_review_says_what_it_leaves_out(tmp_path):
    store = Repository(tmp_path)
    old = store.write([FileEntry("changed", FILE, b"a\nb\n"), FileEntry("deleted", FILE, b"gone\n")], "old")
    files = [
        FileEntry("binary", FILE, b"\0"),
        FileEntry("changed", EXECUTABLE, b"a\nc\xff\n"),
        FileEntry("huge", FILE, b"x\n" * 2**20),
        FileEntry("link", LINK, b"changed"),
        FileEntry("long", FILE, b"line\n" * 50_000),
        *(FileEntry(f"more/{number}", FILE, b"") for number in range(MAX_REVIEWED)),
    ]

    review = review_of(store, old, store.write(files, "new"))
    store.close()
    binary, changed, deleted, huge, link, long = review.files[:6]

    assert (len(review.files), review.more) == (MAX_REVIEWED, 6)
    assert (changed.hunks, changed.mode, link.mode) == ("@@ -1,2 +1,2 @@\n a\n-b\n+c\ufffd\n", "executable", "link")
    assert (binary.binary, deleted.kind, deleted.deletions) == (True, "deleted", 1)
    assert (huge.cut, huge.hunks) == (True, "")
    assert (long.cut, long.insertions, long.hunks[-7:]) == (True, 50_000, "\n+line\n")
