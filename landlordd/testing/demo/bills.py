"""The scripted agent of docs/tutorial.md, which works on the files in bills-project/.

The demo shows its first job: a wrong fix that is rejected, and then a right one that is proven.
"""

from pathlib import Path

from landlordd.spec.job import Job
from landlordd.testing import Answer, Received, ScriptedModel, bash, call, finish, give_up, say, write

SOURCE = Path(__file__).with_name("bills-project")
FIX = Job(
    goal="split(100, 3) loses a cent. Fix it and add a test.",
    image="slim",
    verify="python -m unittest",
    protect_existing=["tests/**"],
)
_TIP_GOAL = "Add our usual tip to the bill. Ask if you cannot find the rate."
_SECONDS_PER_REPLY = 0.3

_WRONG_FIX = '''\
def split(cents, people):
    """Return what each person pays."""
    return [round(cents / people)] * people
'''
_RIGHT_FIX = '''\
def split(cents, people):
    """Return what each person pays."""
    share, extra = divmod(cents, people)
    return [share + 1] * extra + [share] * (people - extra)
'''
_REMAINDER_TEST = """\
import unittest

from bills import split


class RemainderTest(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(100, 3)), 100)
"""
_TIP = '''

def with_tip(cents):
    """Return the bill with a tip of 15%, rounded down."""
    return cents * 115 // 100
'''
_TIP_TEST = """\
import unittest

from bills import with_tip


class TipTest(unittest.TestCase):
    def test_the_tip_is_added(self):
        self.assertEqual(with_tip(2000), 2300)
"""

_REPLIES = {
    FIX.goal: [
        call("file_read", path="bills.py"),
        write("tests/test_remainder.py", _REMAINDER_TEST) + write("bills.py", _WRONG_FIX),
        finish("Fixed by rounding each share. All tests pass."),
        say("Rounding still gives 33 three times. Someone has to pay the extra cent.") + write("bills.py", _RIGHT_FIX),
        finish("split() dropped the remainder. The first people now pay one extra cent each."),
    ],
    _TIP_GOAL: [
        bash("grep -rni tip ."),
        give_up("Nothing in the repository says what your usual tip is. What percentage should I add?"),
        write("bills.py", _RIGHT_FIX + _TIP) + write("tests/test_tip.py", _TIP_TEST),
        finish("I added with_tip(), which adds 15% and rounds down to a cent."),
    ],
}
NO_REPLY = give_up(
    "These replies are scripted, and fit only the goals and files of the tutorial. "
    "For other work, leave this shell with `exit` and set an API key."
)


def script(model: ScriptedModel) -> None:
    model.script(lambda request: _goal_of(request) in _REPLIES, _reply)


def _goal_of(request: Received) -> str:
    """Return the first line. The rest of a follow-up's first message quotes the earlier goal."""
    return request.first_message.partition("\n")[0].strip()


def _reply(request: Received) -> Answer:
    replies = _REPLIES[_goal_of(request)]
    return replies[request.turn].after(_SECONDS_PER_REPLY) if request.turn < len(replies) else NO_REPLY
