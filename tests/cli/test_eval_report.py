"""The report of an evaluation as it is printed and written."""

import json
import re

import lxml.html
import pytest

from landlordd.cli.eval_report import show_report
from landlordd.client import Client
from landlordd.client.evaluation.scores import Tries, Try, evaluate
from landlordd.dashboard.evaluation import evaluation_page
from tests.support.dashboards import ESCAPES, MARKUP, SPELLED_OUT

pytestmark = pytest.mark.fast


@pytest.fixture
def no_daemon(tmp_path):
    return Client(tmp_path / "none.sock")


def one_try(**fields):
    return evaluate("tasks", {"t": "A goal"}, [Tries("a", [Try(task="t", outcome="solved", **fields)])])


def links_of(path):
    return lxml.html.parse(path).xpath("//a/@href")


def test_transcripts_are_files_that_outlast_the_job_and_the_daemon(jobs, no_daemon, tmp_path, capsys):
    job = jobs.run("Make a file", "echo a-memorable-word > file").id
    folder = tmp_path / "report"

    show_report(one_try(job=job), folder, jobs.client, as_json=False)
    jobs.client.remove(job)
    show_report(one_try(job=job), folder, jobs.client, as_json=False)
    capsys.readouterr()
    show_report(one_try(job=job), folder, no_daemon, as_json=True)

    assert links_of(folder / "report.html") == [f"jobs/{job}.html#/{job}/transcripts"]
    assert "a-memorable-word" in (folder / f"jobs/{job}.html").read_text()
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((folder / "report.json").read_text())
    assert printed["configurations"][0]["tries"][0]["transcript"] == f"jobs/{job}.html"


def test_a_job_with_no_page_gets_no_link(no_daemon, tmp_path):
    show_report(one_try(job="abcdef"), tmp_path, no_daemon, as_json=False)

    assert links_of(tmp_path / "report.html") == []


@pytest.mark.parametrize("as_json", [False, True])
def test_a_folder_that_cannot_be_written_loses_no_score(no_daemon, tmp_path, capsys, as_json):
    (tmp_path / "file").touch()

    show_report(one_try(), tmp_path / "file", no_daemon, as_json=as_json)

    printed = capsys.readouterr()
    assert json.loads(printed.out)["configurations"][0]["solved"] == 1 if as_json else "1 of 1" in printed.out
    assert "cannot write the report" in printed.err


def evaluation_with(text):
    def tries(*outcomes):
        fields = {"task": text, "reason": text, "summary": text, "status": "complete", "dollars": 1}
        return [Try(outcome=outcome, job=text, transcript=f"javascript:{text}", **fields) for outcome in outcomes]

    agents = [Tries(text, tries("failed", "not_run")), Tries(text, tries("solved"))]
    return evaluate(text, {text: text}, [*agents, Tries(text, tries("failed"), "true_patch")])


@pytest.mark.parametrize("text", [MARKUP, f"\"'>\n{ESCAPES}", "not UTF-8: \udcff"])
def test_names_goals_and_summaries_stay_text(text, no_daemon, tmp_path, capsys):
    def structure(text):
        page = lxml.html.fromstring(evaluation_page(evaluation_with(text)).html.encode())
        assert all(link.startswith("javascript%3A") for link in page.xpath("//a/@href"))
        return [(element.tag, sorted(set(element.attrib) - {"text-anchor"})) for element in page.iter()]

    def printed(text):
        show_report(evaluation_with(text), tmp_path, no_daemon, as_json=False)
        return capsys.readouterr().out

    assert structure(text) == structure("plain")
    assert printed(text).count("\n") == printed("plain").count("\n")
    assert not re.search("[\x1b\x07\u202e]", printed(text) + (tmp_path / "report.html").read_text())
    assert (SPELLED_OUT in printed(text)) == (ESCAPES in text)


def test_the_plot_puts_a_dearer_configuration_to_the_right_and_a_better_one_higher():
    def tries(name, outcome, dollars):
        return Tries(name, [Try(task="t", outcome=outcome, dollars=dollars)])

    configurations = [tries("dear", "solved", 2), tries("free", "failed", 0), tries("twin", "failed", 0)]
    page = evaluation_page(evaluate("tasks", {"t": "A goal"}, [*configurations, tries("late", "not_run", 0)]))

    points = {point.findtext("text"): point for point in lxml.html.fromstring(page.html).xpath("//g[@class='point']")}
    (dear_x, dear_y), (free_x, free_y) = (
        [float(points[name].find("circle").get(axis)) for axis in ("cx", "cy")] for name in ("dear", "free")
    )
    assert set(points) == {"dear", "free", "twin"}
    assert dear_x > free_x
    assert dear_y < free_y
    assert points["free"].find("text").get("y") != points["twin"].find("text").get("y")
    assert "script-src 'none'" in page.policy
