"""A job whose every text holds HTML, Markdown and, where it may, terminal escapes."""

import shlex

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from landlordd.spec.job import Job
from landlordd.testing import ScriptedModel, bash, call, claim, offered, plan, say, think, write
from tests.support.browsers import VIEWS, show
from tests.support.daemons import Daemon
from tests.support.dashboards import ESCAPES, MARKDOWN, MARKUP, SPELLED_OUT, dashboard_of, web_server

NAME = f"{MARKUP} {MARKDOWN}"
TEXT = f"{ESCAPES} {NAME}"
FOREIGN = "img, iframe, script, [onerror], a:not([href^='#/'])"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    with ScriptedModel() as model, web_server() as host, Daemon(folder, model, private_hosts=[host]) as daemon:
        echo = f"echo {shlex.quote(TEXT)}"
        fails = {"role": f"2 {NAME}", "prompt": "<fails>", "max_retries": 0, "depends_on": [NAME]}
        fails["checkpoints"] = [{"name": "never", "verify": f"{echo}; false"}]
        works = {"role": NAME, "objective": TEXT, "prompt": "<works>", "checkpoints": [{"name": NAME, "verify": echo}]}
        model.script(offered("emit_plan"), [plan(works, fails)])
        model.script("<fails>", [claim("never")] * 3)
        acts = bash(echo) + write("<img src=x onerror=taken=1>|`.md", TEXT) + call("web_fetch", url=f"http://{host}/")

        def claims(request):
            return call(next(tool for tool in request.tools if tool.startswith("emit_checkpoint")), {TEXT: TEXT})

        model.script("<works>", [think(TEXT) + say(TEXT) + acts, claims])
        client = daemon.start().client
        assert client.wait(client.submit(Job(goal=TEXT)).id).status == "partial"
        yield daemon


def check_text(page, root, *texts):
    while (folded := page.locator("details:not([open]) > summary")).count():
        folded.first.click()
    for text in texts:
        expect(page.locator(root)).to_contain_text(text)
    assert page.locator("#app").locator(FOREIGN).count() == 0
    assert page.evaluate("window.taken") is None
    assert not set("\x1b\x07\u202e") & set(page.locator("#app").evaluate("app => app.outerHTML"))


def check_every_view(page, url, job):
    for view in VIEWS:
        show(page, url, job, view)
        has_no_free_text = view in ("timeline", "spend", "network")
        check_text(page, ".view", MARKUP, MARKDOWN, *([] if has_no_free_text else [SPELLED_OUT]))
    show(page, url, job, "graph")
    page.locator(".card").first.click()
    expect(page.locator(".talk h2")).to_have_text(NAME)
    expect(page.locator(".said").last).to_have_text(f"{SPELLED_OUT} {NAME}")
    check_text(page, "h1", SPELLED_OUT, MARKUP)


def test_in_the_dashboard(daemon, page):
    with dashboard_of(daemon) as url:
        page.goto(url)
        check_text(page, "tbody", SPELLED_OUT, MARKUP, MARKDOWN)
        check_every_view(page, url, daemon.client.status("last").id)


def test_in_the_html_report(daemon, page, tmp_path):
    daemon.ctl("report", "last", "-o", tmp_path / "report.html")

    check_every_view(page, (tmp_path / "report.html").as_uri(), daemon.client.status("last").id)


def test_in_the_html_report_where_scripts_are_blocked(daemon, browser, tmp_path):
    daemon.ctl("report", "last", "-o", tmp_path / "report.html")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())

        assert page.locator("pre").inner_text().startswith(f"{SPELLED_OUT} {MARKUP}")
        assert page.locator("img").count() == 0


def test_in_the_markdown_report(daemon, page):
    markdown = daemon.ctl("report", "last", "-o", "-").stdout
    page.set_content(MarkdownIt("commonmark").enable("table").render(markdown))

    without_references = NAME.replace("@", "@\u200b").replace("fixes #", "fixes issue #")
    expect(page.locator("pre").first).to_have_text(f"{SPELLED_OUT} {without_references}")
    assert page.locator("img, script, a").count() == 0
    page.evaluate("document.querySelectorAll('code').forEach(code => code.remove())")
    assert not set("@#<`") & set(page.locator("body").text_content())
