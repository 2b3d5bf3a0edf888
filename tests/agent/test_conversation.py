"""A conversation is a function of its entries."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.agent.conversation import FIRST_MAX_TOKENS, Conversation, FailedCall
from landlordd.model.messages import Usage
from tests.support.agents import OPENING, calls, recorded, says, state_of

pytestmark = pytest.mark.fast


@pytest.fixture
def conversation():
    conversation, _ = recorded()
    conversation.open(OPENING)
    return conversation


def take_turn(conversation, reply, result="ok"):
    conversation.add_reply(reply)
    while conversation.pending:
        conversation.add_result(conversation.pending[0], result, False)


REPLIES = st.sampled_from([says("Done"), says(""), calls("look"), calls("look", "run"), calls("run", path="é")])
CHANGES_BETWEEN_TURNS = st.one_of(
    st.tuples(st.just("add_reply"), REPLIES),
    st.tuples(st.just("add_note"), st.just("A note"), st.sampled_from(["news", "reminder", "warning", "sum_up"])),
    st.tuples(st.just("open"), st.just(OPENING), st.sampled_from(["", "A summary"])),
    st.tuples(
        st.just("add_failed_call"),
        st.sampled_from([FailedCall("max_tokens", "", 16_000, paid=True), FailedCall("rejected", "odd")]),
    ),
)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(CHANGES_BETWEEN_TURNS, min_size=4, max_size=15))
def test_replaying_the_entries_gives_the_same_state_after_every_change(changes):
    conversation, entries = recorded()

    def change(method, *arguments):
        getattr(conversation, method)(*arguments)
        assert state_of(recorded(entries)[0]) == state_of(conversation)

    change("open", OPENING)
    for each in changes:
        change(*each)
        for call in list(conversation.pending):
            change("add_call", call)
            change("add_result", call, "ok", False)


def test_a_change_that_cannot_be_stored_is_not_applied():
    def full_disk(kind, data):
        raise OSError("no space")

    conversation = Conversation([], full_disk)
    with pytest.raises(OSError, match="no space"):
        conversation.open(OPENING)
    assert (conversation.opening, conversation.messages) == (None, [])


def test_results_and_notes_share_one_user_message(conversation):
    take_turn(conversation, calls("look", "run"))
    conversation.add_note("Use tabs")

    assert [message["role"] for message in conversation.messages] == ["user", "assistant", "user"]
    _, asked, answered = (message["content"] for message in conversation.messages)
    assert [block.get("tool_use_id") for block in answered] == [*(block["id"] for block in asked), None]


def test_an_empty_reply_is_stored_as_one_that_the_api_takes_back(conversation):
    conversation.add_reply(says(""))

    assert conversation.last_text == ""
    assert conversation.messages[-1]["content"][-1]["text"].strip()


@pytest.mark.parametrize(
    ("reply", "result", "repeats"),
    [
        (calls("look", path="a"), "same", 3),
        (calls("look", path="b"), "same", 1),
        (calls("run", path="a"), "same", 1),
        (calls("look", path="a"), "other", 1),
    ],
)
def test_a_repeat_has_the_same_tool_input_and_result(conversation, reply, result, repeats):
    for _ in range(2):
        take_turn(conversation, calls("look", path="a"), "same")
    take_turn(conversation, reply, result)

    assert conversation.repeats == repeats


def test_max_tokens_grows_after_a_cut_and_stays_after_a_reply(conversation):
    conversation.add_failed_call(FailedCall("max_tokens", "", FIRST_MAX_TOKENS, paid=True))
    conversation.add_failed_call(FailedCall("rejected", "odd"))
    assert (conversation.max_tokens, conversation.steps, conversation.failed_calls) == (64_000, 1, 2)

    conversation.add_reply(says("Done"))
    assert (conversation.max_tokens, conversation.steps, conversation.failed_calls) == (64_000, 2, 0)


def test_a_long_reply_that_was_not_cut_raises_max_tokens_too(conversation):
    conversation.add_reply(replace(says("Done"), usage=Usage(100, 40_000)))
    conversation.open(OPENING, "A summary")

    assert conversation.max_tokens == 50_000


def test_the_bound_on_the_prompt_counts_each_unmeasured_byte_as_a_token(conversation):
    assert conversation.max_prompt_tokens > len(json.dumps(vars(OPENING)))

    take_turn(conversation, calls("look", tokens=5000), "é" * 3000)

    assert 5000 + 6000 < conversation.max_prompt_tokens < 5000 + 6200
    assert 5000 + 2000 < conversation.likely_tokens < 5000 + 2100


def test_a_new_opening_drops_the_messages_and_keeps_the_count_of_steps(conversation):
    take_turn(conversation, calls("look"))

    conversation.open(OPENING, "A summary")

    assert conversation.messages == [
        {"role": "user", "content": [{"type": "text", "text": f"{OPENING.text}\n\nA summary"}]}
    ]
    assert conversation.steps == 1
