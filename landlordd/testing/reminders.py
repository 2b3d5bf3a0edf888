"""Answers what a script need not expect: reminders to go on, as an agent that is done would, and a choice of rivals."""

from landlordd.agent.prompts.judge import CHOOSER
from landlordd.agent.prompts.notes import GOAL_REMINDER_START, NO_REPLY, REMINDER_START
from landlordd.model.messages import Message
from landlordd.testing.answers import Answer, output, say
from landlordd.testing.received import Received


def _has_note(message: Message, start: str) -> bool:
    return any(block["type"] == "text" and block["text"].startswith(start) for block in message["content"])


def reminders_in(request: Received) -> list[int]:
    """Return the places of the messages that remind `main` to go on."""
    if not any(name.endswith("finish") for name in request.tools):
        return []
    messages = request.messages
    return [place for place in range(2, len(messages), 2) if _has_note(messages[place], GOAL_REMINDER_START)]


def is_further_reminder(request: Received) -> bool:
    """Say whether this reminds a tenant of its claim, and not for the first time."""
    found = [_has_note(message, REMINDER_START) for message in request.messages[2::2]]
    return sum(found) > 1 and found[-1]


def said_again(request: Received) -> Answer:
    text = "\n".join(block["text"] for block in request.messages[-2]["content"] if block["type"] == "text")
    return say("" if text == NO_REPLY else text)


def first_rival(request: Received) -> Answer | None:
    """Return a verdict for the first result, if this request is from the judge of `wf.choose`."""
    if not request.system.startswith(CHOOSER):
        return None
    winners = request.tools["structured_output"]["input_schema"]["properties"]["winner"]["enum"]
    return output({"reason": "No script chose, so the first is taken.", "winner": winners[0]})
