import pytest

from landlordd.spec.batchfile import read_batch
from landlordd.spec.errors import BadInput, TooLarge

pytestmark = pytest.mark.fast

TEXT = """\
# For tonight
Fix the café's menu

#12 is still open
{"name": "csv", "goal": "Export CSV", "label": "io", "env": {"TOKEN": null}, "budget": {"maxDollars": 2}}
[bug] Say "hello"
"""
JOBS = {
    "b, line 2": {"goal": "Fix the café's menu"},
    "b, line 4": {"goal": "#12 is still open"},
    "b, line 5": {
        "name": "csv",
        "goal": "Export CSV",
        "labels": ["io"],
        "env": {"TOKEN": "t"},
        "budget": {"max_dollars": 2},
    },
    "b, line 6": {"goal": '[bug] Say "hello"'},
}


def read(data):
    return {place: job.given() for place, job in read_batch(data, "b", {"TOKEN": "t"}).items()}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("# For", "// For").encode(),
        TEXT.rstrip().encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\r\n").encode(),
        TEXT.replace("\n", " \t\n\ufeff\xa0").encode(),
        TEXT.replace('[bug] Say "hello"', '"[bug] Say ""hello"""').encode(),
        TEXT.replace('[bug] Say "hello"', r'"[bug] Say \"hello\""').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data) == JOBS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"goal": "cut', "not valid JSON"),
        ("{", "one whole JSON object"),
        ('{"gaol": "x"}', 'did you mean "goal"'),
        ('{"name": "x"}', "needs a goal"),
        ('{"goal": "x", "goal": "y"}', "given twice"),
        ('{"goal": "x", "name": "a\\nb"}', "name: should be one line"),
        ('{"goal": "x", "env": {"UNSET": null}}', "env.UNSET: has no value"),
        ('[{"goal": "x"}]', "a JSON list"),
        ("```json", "Markdown fence"),
        ("---", "no words"),
        ("a\0b", "U\\+0000"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(BadInput, match=f"^b, line 3: .*{cause}"):
        read(f"Fine\n\n{line}\nAlso fine\n".encode())


def test_the_limits():
    assert len(read(b"goal\n\n" * 1000)) == 1000
    with pytest.raises(TooLarge, match="line 1001: a batch may hold at most 1,000 jobs"):
        read(b"goal\n" * 100_000)
    with pytest.raises(BadInput, match="holds no job"):
        read(b"# Nothing yet\n")
