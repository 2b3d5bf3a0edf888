from itertools import chain

from landlordd.engine.views.timeline import mark_critical_path, spans_of


def at(second):
    return f"2030-01-01T00:{second // 60:02}:{second % 60:02}.000Z"


def event(second, kind, role=None, **fields):
    return {"time": at(second), "type": kind, "role": role, **fields}


def work(role, start, end):
    return [event(start, "tenant_started", role, attempt=1), event(end, "tenant_complete", role)]


def critical_path(*tenants, **depends_on):
    spans = spans_of(sorted(chain(*tenants), key=lambda event: event["time"]))
    mark_critical_path(spans, depends_on, at(600))
    return [span.role for span in spans if span.critical]


def test_each_attempt_and_stage_is_a_span_that_ends_as_it_did():
    spans = spans_of(
        [
            event(0, "progress", stage="setup"),
            event(1, "progress", stage="setup"),
            event(2, "approval_needed"),
            event(3, "plan_approved"),
            event(4, "tenant_started", "a", attempt=1),
            event(4, "tenant_started", "b", attempt=1),
            event(5, "tenant_evicted", "a", reason="first"),
            event(5, "tenant_started", "a", attempt=2),
            event(6, "tenant_evicted", "a", reason="second"),
            event(6, "tenant_escalated", "a", reason="second"),
            event(6, "tenant_cancelled", "never-started"),
            event(7, "tenant_cancelled", "b"),
            event(7, "job_complete"),
            event(9, "tenant_started", "b", attempt=1),
        ]
    )

    assert [(span.role or span.stage, span.start, span.end, span.outcome) for span in spans] == [
        ("setup", at(0), at(2), "complete"),
        ("approval", at(2), at(3), "complete"),
        ("a", at(4), at(5), "evicted"),
        ("b", at(4), at(7), "cancelled"),
        ("a", at(5), at(6), "escalated"),
        ("b", at(9), None, "running"),
    ]


def test_the_critical_path_follows_the_last_dependency_and_not_a_bystander():
    tenants = work("quick", 0, 5), work("slow", 0, 20), work("bystander", 0, 21), work("last", 21, 30)

    assert critical_path(*tenants, last=["quick", "slow"]) == ["slow", "last"]


def test_a_tenant_that_queued_waited_for_the_holder_of_its_slot():
    assert critical_path(work("a", 0, 5), work("b", 5, 20), work("c", 20, 30), c=["a"]) == ["a", "b", "c"]


def test_a_workflow_has_a_critical_path_with_no_dependencies():
    assert critical_path(work("one", 0, 5), work("two", 0, 9), work("sum", 9, 12)) == ["two", "sum"]


def test_spans_of_no_length_and_one_still_open_are_on_the_path():
    assert critical_path(work("a", 3, 3), work("b", 3, 3), work("c", 3, 0)[:1]) == ["a", "b", "c"]
    assert critical_path() == []
