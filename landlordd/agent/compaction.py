"""Carries a tenant's work from a conversation that is too long or too expensive into a new one."""

import json
from collections.abc import Sequence
from dataclasses import replace

from landlordd.agent.conversation import Block, Conversation, Opening, text_of
from landlordd.agent.prompts import briefing, notes
from landlordd.agent.tools.tool import ToolCall
from landlordd.model.messages import Usage, blocks_of
from landlordd.model.prices import Pricing
from landlordd.spec.text import head_and_tail

SUMMARY_TOKENS = 4000
"""A summary is taken to need this much output, with its thinking."""
REREAD_TOKENS = 20_000
"""An agent is taken to read this much of its files again after a summary."""
MIN_REPLIES = 20
"""A task that has needed fewer steps is likely to end before a summary has paid for itself."""
_SHARE_OF_WINDOW = 0.75
_FINDINGS_CALLS = 12
_DIGEST_CHARS = 20_000
_MIN_HISTORY = 400
# The Messages API takes 100 images and 32 MB in one request.
_MAX_IMAGES = 70
_MAX_IMAGE_BYTES = 20_000_000


def is_near_limit(conversation: Conversation, context_tokens: int) -> bool:
    has_replies = len(conversation.messages) > 1
    return (
        has_replies
        and not conversation.is_summarizing
        and conversation.likely_tokens > _SHARE_OF_WINDOW * context_tokens
    )


def saves_money(usages: Sequence[Usage], pricing: Pricing, steps_left: float) -> bool:
    """Say whether a conversation whose replies had these usages is cheaper to sum up than to go on with.

    Each step pays to read the history that a summary would have dropped. Once those payments add up to the price of
    starting again, the mean cost of a step is at its lowest, and from there it only rises.
    """
    if len(usages) < MIN_REPLIES:
        return False
    size, fresh = usages[-1].prompt_tokens, usages[0].prompt_tokens + SUMMARY_TOKENS + REREAD_TOKENS
    # A summary loses detail, which a small saving is not worth.
    if size < 2 * fresh:
        return False
    price = pricing.cost(Usage(cache_read_tokens=size, output_tokens=SUMMARY_TOKENS))
    price += pricing.cost(Usage(cache_write_tokens=fresh))
    fresh_read = pricing.cost(Usage(cache_read_tokens=fresh))
    extras = [max(0, pricing.cost(Usage(cache_read_tokens=each.prompt_tokens)) - fresh_read) for each in usages]
    return sum(extras) > price and extras[-1] * steps_left > price


def ask_for_summary_to_save(conversation: Conversation) -> None:
    conversation.add_note(notes.ASK_FOR_SUMMARY_TO_SAVE, "sum_up_to_save")


def has_many_images(conversation: Conversation) -> bool:
    sizes = conversation.image_sizes
    return not conversation.is_summarizing and (len(sizes) > _MAX_IMAGES or sum(sizes) > _MAX_IMAGE_BYTES)


def ask_for_summary(conversation: Conversation) -> None:
    """Ask within the conversation, whose cached prefix makes this the cheap way."""
    conversation.add_note(notes.ASK_FOR_SUMMARY, "sum_up")


def ask_for_summary_of_less(conversation: Conversation, opening: Opening) -> bool:
    """Show half of a conversation that is already too long in a new one. Returns False if it cannot shrink."""
    history = _history(conversation)
    if not history or (
        conversation.is_summarizing and not conversation.request(0).tools and len(history) < _MIN_HISTORY
    ):
        return False
    asking = replace(opening, tools=[], text=notes.ask_for_summary_of_less(opening.text))
    conversation.open(asking, head_and_tail(history, len(history) // 2), summing=True)
    return True


def go_on_from_summary(conversation: Conversation, opening: Opening) -> None:
    summary = conversation.last_text or head_and_tail(_history(conversation), _DIGEST_CHARS)
    conversation.open(opening, notes.own_summary(summary))


def go_on_from_digest(conversation: Conversation, opening: Opening, why: str) -> None:
    """Make no model call, since this conversation cannot be sent any more."""
    digest = head_and_tail(_history(conversation), _DIGEST_CHARS)
    conversation.open(opening, notes.shortened_history(digest, why))


def _history(conversation: Conversation) -> str:
    """Return all but the task itself, as plain text."""
    blocks = [block for message in conversation.messages for block in message["content"]][1:]
    return "\n".join(filter(None, [conversation.carried, *map(_plain, blocks)]))


def _plain(block: Block) -> str:
    match block["type"]:
        case "text":
            return str(block["text"])
        case "tool_use":
            return f"[{block['name']}] {json.dumps(block['input'], ensure_ascii=False)}"
        case "tool_result":
            return f"[result] {text_of(blocks_of(block['content']))}"
    return ""


def findings(conversation: Conversation) -> str:
    """Sum up a failed attempt for the next one, with no model call."""
    blocks = [block for each in conversation.messages if each["role"] == "assistant" for block in each["content"]]
    texts = [block["text"] for block in blocks if block["type"] == "text" and block["text"] != notes.NO_REPLY]
    calls = [ToolCall("", block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    lines = [f"{call.name} {call.subject}".strip() for call in calls[-_FINDINGS_CALLS:]]
    return briefing.findings([*filter(None, [conversation.carried]), *texts], lines)
