"""Chooses the answer to a request.

The choice goes by where the request stands in its conversation, not by how many requests came
before. So a request that is sent again, after a fault or a restart, gets the same reply.
"""

from collections.abc import Callable, Sequence

from landlordd.testing.answers import Answer
from landlordd.testing.prefixes import Prefix
from landlordd.testing.programs import task_of
from landlordd.testing.received import Received

Responder = Callable[[Received], Answer]
Replies = Sequence[Answer | Responder] | Responder
When = str | Callable[[Received], bool]


class Unscripted(Exception):
    """No script has an answer for this request."""


def offered(tool: str) -> Callable[[Received], bool]:
    """Chooses the conversations in which `tool` is on offer."""
    return lambda request: tool in request.tools


class ReplyScript:
    """A script holds the replies for the conversations that match `when`, with one set for each attempt."""

    def __init__(self, when: When, attempts: Sequence[Replies]) -> None:
        self.when = when
        self._attempts = [each if callable(each) else _Listed(each) for each in attempts]
        self._begun = 0
        self._attempt_of: dict[Prefix, int] = {}
        self._under_way: set[Prefix] = set()

    def fits(self, request: Received) -> bool:
        return self.when in request.first_message if isinstance(self.when, str) else self.when(request)

    @property
    def rank(self) -> float:
        return len(self.when) if isinstance(self.when, str) else float("inf")

    def answer(self, request: Received, attempt: int | None = None) -> Answer:
        """`attempt` is given for a conversation that goes on from an earlier one."""
        request.attempt = attempt or self._attempt(request)
        request.was_read = False
        replies = self._attempts[min(request.attempt, len(self._attempts)) - 1]
        answer = replies(request)
        # A function in a list answers its own turn, whatever else that turn may ask for.
        request.was_read &= not isinstance(replies, _Listed)
        if not isinstance(answer, Answer):
            raise Unscripted(f"its script gave {answer!r}, which is no answer")
        return answer

    def _attempt(self, request: Received) -> int:
        """A conversation is new if its opening is, or if it is back at its opening after going further."""
        opening = request.opening
        if opening not in self._attempt_of or (request.turn == 0 and opening in self._under_way):
            self._begun += 1
            self._attempt_of[opening] = self._begun
            self._under_way.discard(opening)
        if request.turn:
            self._under_way.add(opening)
        return self._attempt_of[opening]


class _Listed:
    """This is a list of replies, split into turns.

    Each turn is a reply with the one-time answers that stand before it.
    """

    def __init__(self, entries: Sequence[Answer | Responder]) -> None:
        self._turns: list[list[Answer | Responder]] = [[]]
        for entry in entries:
            self._turns[-1].append(entry)
            if not (isinstance(entry, Answer) and entry.is_once):
                self._turns.append([])

    def __call__(self, request: Received) -> Answer:
        left = self._turns[request.turn] if request.turn < len(self._turns) else []
        if not left:
            raise Unscripted(f"its script has only {len(self._turns) - 1} replies")
        # The last one stays, so a fault that ends a list comes every time.
        entry = left.pop(0) if len(left) > 1 else left[0]
        return entry(request) if callable(entry) else entry


def choose(scripts: Sequence[ReplyScript], request: Received) -> ReplyScript:
    """A function takes precedence over text, longer text over shorter, and a later script over an earlier one."""
    fitting = [script for script in reversed(scripts) if script.fits(request)]
    if not fitting:
        raise Unscripted("no script fits it")
    task = task_of(request)
    return max(fitting, key=lambda script: (not isinstance(script.when, str) or script.when in task, script.rank))
