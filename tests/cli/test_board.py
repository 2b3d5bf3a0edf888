"""What the live view draws, with no terminal."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.cli.live.board import Board
from landlordd.cli.live.graph import gutter, in_order
from landlordd.cli.live.render import Frame, draw
from landlordd.cli.transcript import TranscriptLayout, lay_out
from landlordd.spec.events import Event, TranscriptLine
from landlordd.spec.result import JobResult

TIME = "2026-01-01T00:00:00Z"


def result(**fields):
    return JobResult(**{"id": "k3x9qa", "status": "running", "created": TIME, "max_dollars": 10} | fields)


def board_of(*events, **fields):
    board = Board(result(**fields))
    for seq, (kind, more) in enumerate(events, 1):
        board.take_event(Event(seq=seq, time=TIME, job="k3x9qa", type=kind, **more))
    return board


def drawn(board, width=80, height=24, seconds=5):
    return [
        line.plain for line in draw(board, Frame(width, height, datetime.fromisoformat(TIME).timestamp() + seconds))
    ]


def test_lines_lead_from_each_tenant_to_those_that_wait_for_it():
    needs = {"a": [], "alone": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}
    assert gutter(needs, 4) == [
        "╭────",
        "│    ",
        "├┬──▸",
        "╰│┬─▸",
        "╭┴┴─▸",
        "╰───▸",
    ]
    assert gutter(needs, 2) is None


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.data())
def test_every_tenant_is_listed_once_and_after_its_dependencies(data):
    roles = data.draw(st.permutations("abcdefg"))
    needs = {role: [each for each in roles if each < role and data.draw(st.booleans())] for role in roles}
    order = in_order(needs)
    assert sorted(order) == sorted(roles)
    assert all(order.index(each) < order.index(role) for role in roles for each in needs[role])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("a界é \n\t\x1b\x9b\u202e[]", min_size=1, max_size=300), st.integers(10, 200), st.integers(1, 10))
def test_any_text_fits_any_terminal_and_stays_text(text, width, height):
    board = board_of(
        ("tenant_started", {"role": text, "attempt": 2}),
        ("tool_called", {"role": text, "tool": text, "text": text}),
        ("phase_started", {"title": text}),
        ("progress", {"stage": "image", "text": text}),
        ("waiting", {"reason": text, "seconds": 60}),
        tenants={
            text: {"status": "running", "checkpoints": [text]},
            "next": {"status": "pending", "depends_on": [text]},
        },
    )
    lines = draw(board, Frame(width, height, 0))
    assert len(lines) <= height
    assert all(line.cell_len <= width and line.plain.isprintable() for line in lines)


@pytest.mark.parametrize("width", [80, 200])
def test_among_300_tenants_those_that_run_or_failed_get_the_room(width):
    statuses = ["complete"] * 200 + ["running"] * 4 + ["pending"] * 95 + ["escalated"]
    board = board_of(tenants={f"t{n}": {"status": status} for n, status in enumerate(statuses)})
    heading, *rows, rest = drawn(board, width, height=8)
    assert "200/300 complete" in heading
    assert [row.split()[1] for row in rows] == ["t200", "t201", "t202", "t203", "t204", "t299"]
    assert rest == "  … and 94 pending, 200 complete"


def test_phases_stages_and_waits_show_while_they_last():
    board = board_of(
        ("phase_started", {"title": "Scan"}),
        ("progress", {"stage": "setup", "text": "running make"}),
        ("waiting", {"reason": "the API is overloaded", "seconds": 30}),
    )
    wait, *others = drawn(board)[1:]
    assert (wait, others) == (
        "  waiting up to 0:25: the API is overloaded",
        ["  phase: Scan", "  0:05 setup: running make"],
    )
    assert "overloaded" not in str(drawn(board, seconds=31))


def test_neither_an_old_result_nor_an_old_event_turns_a_tenant_back():
    started = ("tenant_started", {"role": "a", "attempt": 1})
    board = board_of(started, ("tenant_complete", {"role": "a"}))
    board.take_result(result(last_seq=1, tenants={"a": {"status": "running"}}))
    assert board.rows["a"].status == "complete"
    assert board_of(started, last_seq=2, tenants={"a": {"status": "complete"}}).rows["a"].status == "complete"


def test_a_resumed_tenant_no_longer_shows_why_it_stopped():
    events = [
        ("tenant_started", {"role": "a", "attempt": 1}),
        ("tenant_cancelled", {"role": "a", "reason": "no money"}),
    ]
    assert drawn(board_of(*events))[1].endswith("no money")
    resumed = board_of(*events, ("job_resumed", {}), last_seq=3, tenants={"a": {"status": "running"}})
    assert drawn(resumed)[1].split()[1:] == ["a", "running", "$0.00", "0:05"]


def test_a_transcript_folds_only_when_asked_and_no_text_reaches_its_margin():
    output = "\n".join(f"00:00:00 says: {n}" for n in range(100))
    common = {"seq": 1, "time": TIME, "role": "a", "attempt": 1}
    lines = [
        TranscriptLine(kind="call", tool="bash", input={"command": "make", "timeout": 5}, **common),
        TranscriptLine(kind="result", text=output, is_error=True, **common),
    ]
    folded, full = (
        "\n".join(text for text, _ in lay_out(lines, TranscriptLayout(fold))).split("\n") for fold in (True, False)
    )
    assert folded[1].endswith(" bash make")
    assert folded[2] == "    timeout: 5"
    assert "    ! … 84 lines (see them with --full)" in folded
    assert full[3:] == [f"    ! {line}" for line in output.split("\n")]
    assert TranscriptLayout(width=26).block("word " * 5, "    | ") == "    | word word word word\n    | word"


def test_a_queued_job_and_an_agent_that_gave_up_are_shown_as_such():
    heading, notice, *_ = drawn(board_of(queued=True))
    assert ("queued" in heading, "waiting for a free slot" in notice) == (True, True)

    started, asked = {"role": "a", "attempt": 1}, {"role": "a", "reason": "Which file?", "gave_up": True}
    board = board_of(("tenant_started", started), ("tenant_escalated", asked), tenants={"a": {"status": "running"}})
    assert any("gave up" in line and "Which file?" in line for line in drawn(board))
