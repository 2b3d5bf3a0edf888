"""Writes the summaries that a script does not expect, and carries the script on into the new conversation.

A long conversation is summed up when that saves money, and no script can know at which turn that will be. So the
script is asked as usual. If its answer is not meant as a summary, it is put off until the new conversation opens.
"""

import re
from dataclasses import dataclass

from landlordd.agent.prompts.notes import ASK_FOR_SUMMARY_TO_SAVE
from landlordd.testing.answers import Answer, say
from landlordd.testing.received import Received
from landlordd.testing.scripts import ReplyScript

_MARK = re.compile(r"\[Scripted summary (\d+)\]")
_SUMMARY_TOKENS = 1000


@dataclass
class Bookmark:
    """A bookmark says where a script stood when its conversation was summed up."""

    script: ReplyScript
    attempt: int
    turn: int
    put_off: Answer | None


class Summaries:
    """These are the summaries that one scripted model has written by itself."""

    def __init__(self) -> None:
        self._bookmarks: list[Bookmark] = []

    def bookmark_of(self, request: Received) -> Bookmark | None:
        """Return the bookmark from which this conversation goes on, if there is one."""
        found = _MARK.search(request.first_message) if self._bookmarks else None
        return self._bookmarks[int(found[1])] if found and int(found[1]) < len(self._bookmarks) else None

    def in_place_of(self, answer: Answer, script: ReplyScript, request: Received) -> Answer:
        """Return a summary if one is asked for and `answer` is none. Text is one if the script read the request."""
        asked = request.prompt.block.get("text") == ASK_FOR_SUMMARY_TO_SAVE
        is_text = all(part.type != "tool_use" for part in answer.parts)
        if not asked or answer.is_once or answer.status != 200 or (is_text and request.was_read):
            return answer
        self._bookmarks.append(Bookmark(script, request.attempt, request.turn, answer))
        return say(f"[Scripted summary {len(self._bookmarks) - 1}]").usage(output_tokens=_SUMMARY_TOKENS)
