"""What `file_edit` does to a file's content, and what it says when it cannot."""

import random

import pytest

from landlordd.shim.editing import replace
from landlordd.shim.output_logs import FOLDER, OutputLog
from landlordd.shim.streams import ServiceError

pytestmark = pytest.mark.fast

CODE = b"import os\n\n\ndef total(items):\n    count = 0\n    return sum(item.price for item in items)\n"


def test_each_replacement_takes_the_line_ending_of_its_own_line():
    assert replace(b"a\r\na\na", b"a", b"x\ny", everywhere=True) == (b"x\r\ny\r\nx\ny\nx\ny", 3)
    assert replace(b"a\nb\r\nc\r\n", b"a\nb\nc", b"d", everywhere=False) == (b"d\r\n", 1)
    assert replace(b"a\nb\n", b"b", b"x\r\ny", everywhere=False) == (b"a\nx\ny\n", 1)


def test_a_crlf_file_is_edited_as_its_lf_twin_is():
    chance = random.Random(0)

    def text(most):
        return bytes(chance.choices(b"ab\n", k=chance.randint(1, most)))

    for _ in range(500):
        content, old, new = text(12) + b"\n" + text(2), text(2), text(4)
        if old in content:
            edited, _ = replace(content.replace(b"\n", b"\r\n"), old, new, everywhere=True)
            assert edited == content.replace(old, new).replace(b"\n", b"\r\n"), (content, old, new)


@pytest.mark.parametrize(
    ("old", "hint"),
    [
        (b"def total(items):\n\tcount = 0\n", "nearest match is:\n4\tdef total(items):\n5\t    count = 0"),
        (b"return sum(item.cost for item in items)", "nearest match is:\n6\t    return sum(item.price"),
        (b"5\t    count = 0", "nearest match is:\n5\t    count = 0"),
        (b"zzzz qqqq", "nothing is like it"),
        (b"items", "more than once, at lines 4, 6: "),
    ],
)
def test_a_failed_edit_says_where_to_look(old, hint):
    with pytest.raises(ServiceError) as refusal:
        replace(CODE, old, b"x", everywhere=False)
    assert hint in str(refusal.value)


def test_logs_keep_the_end_of_a_servers_output_and_make_room_for_each_other(tmp_path):
    server = OutputLog(tmp_path, "a", 10, 100)
    server.detach()
    for piece in [b"chatter\n"] * 50 + [b"crashed\n"]:
        server.write(piece)
    for name in "bcdef":
        command = OutputLog(tmp_path, name, 10, 100)
        command.write(b"x" * 500)
        command.close()
    server.close()

    logs = {path.name: path.read_bytes() for path in (tmp_path / FOLDER).iterdir()}
    assert logs["a.log"].endswith(b"chatter\ncrashed\n")
    assert len(logs) <= 3
    assert (logs["f.log"], command.describe()["is_whole"]) == (b"x" * 100, False)
