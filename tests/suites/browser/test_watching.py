import signal

import pytest
from PIL import Image
from playwright.sync_api import expect

from landlordd.spec.job import Job, Submission, Workflow
from landlordd.testing import Hold, bash, call, claim, demo, say, write
from tests.support.browsers import VIEWS, show
from tests.support.dashboards import dashboard_of
from tests.support.engines import contract
from tests.support.workflows import script


def status(page):
    return page.locator(".byline .badge")


def test_a_live_job_updates_with_no_reload(shared_daemon, url, page):
    first, second = Hold(), Hold()
    replies = [bash("echo early"), (say("Halfway.") + write("a.txt", "made\n")).held(first), claim("done").held(second)]
    shared_daemon.model.script("<lead>", replies)
    shared_daemon.model.script("<follow>", [claim("done")])
    page.goto(url)
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()

    contracts = [contract("lead"), contract("follow", depends_on=["lead"])]
    shared_daemon.client.submit(Job(goal="Watch me", contracts=contracts))
    page.get_by_role("link", name="Watch me").click()
    expect(page.locator(".card.busy")).to_contain_text("$ echo early")
    expect(page.locator(".card.idle")).to_contain_text("follow")

    page.locator(".card.busy").click()
    step = page.locator(".step.call").first
    expect(step.locator(".output")).to_have_count(0)
    step.locator("summary").click()
    page.get_by_label("Message").fill("half a thought")
    first.release()
    expect(page.locator(".said")).to_have_text("Halfway.")
    expect(step.locator(".output")).to_have_text(["echo early", "early"])
    expect(page.get_by_label("Message")).to_be_focused()
    expect(page.get_by_label("Message")).to_have_value("half a thought")

    page.locator(".tabs").get_by_role("link", name="Diff").click()
    expect(page.get_by_text("The result comes when the job ends")).to_be_visible()
    second.release()
    expect(status(page)).to_have_text("complete")
    expect(page.locator(".patch .plus code")).to_have_text("made")


def test_an_image_in_a_result_is_shown(shared_daemon, url, page, tmp_path):
    Image.new("RGB", (3136, 200), "teal").save(tmp_path / "wide.png")
    shared_daemon.model.script("<looks>", [call("file_read", path="wide.png"), claim("done")])
    job = shared_daemon.client.submit(Job(contracts=[contract("looks")]), source=tmp_path).id
    shared_daemon.client.wait(job)

    show(page, url, job, "transcripts", "looks")
    page.locator(".step.call summary").first.click()

    expect(page.locator("img.picture")).to_have_js_property("naturalWidth", 1568)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_it_picks_up_after_the_daemon_restarts(daemon, model, page, number):
    hold = Hold()
    model.script("<a>", [say("Before.") + bash("true"), (say("After.") + claim("done")).held(hold)])
    job = daemon.client.submit(Job(contracts=[contract("a")])).id
    with dashboard_of(daemon) as url:
        show(page, url, job, "transcripts", "a")
        hold.wait()
        expect(page.locator(".said")).to_have_text(["Before."])

        daemon.stop(number)
        expect(page.get_by_role("alert")).to_contain_text("the daemon is not running")
        daemon.start()
        hold.release()

        expect(status(page)).to_have_text("complete")
        expect(page.locator(".said")).to_have_text(["Before.", "After."])
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("run landlordctl web")


@pytest.fixture(scope="module")
def the_demo(shared_daemon):
    demo.script(shared_daemon.model)
    return shared_daemon.client.wait(shared_daemon.client.submit(demo.JOB).id)


@pytest.mark.parametrize("where", ["dashboard", "report"])
def test_each_view_shows_the_demo(shared_daemon, url, page, the_demo, tmp_path, where):
    job, requests = the_demo.id, []
    if where == "report":
        shared_daemon.ctl("report", job, "-o", tmp_path / "report.html")
        url = (tmp_path / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))

    show(page, url, job, "graph")
    expect(page.locator(".column").first.locator(".card strong")).to_have_text(["storage", "validation"])
    expect(page.locator(".wires path")).to_have_count(3)
    show(page, url, job, "timeline")
    expect(page.locator(".row")).to_have_count(6)
    expect(page.locator(".track .claim.bad")).to_have_count(1)
    page.get_by_role("button", name="Critical path only").click()
    expect(page.locator(".row .label")).to_contain_text(["Planning", "Final check"])
    expect(page.locator(".bar:not(.critical)")).to_have_count(0)
    show(page, url, job, "spend")
    expect(page.locator(".total")).to_have_text(page.locator(".figure-card strong").nth(1).inner_text())
    page.get_by_role("button", name="Scale to the cap").click()
    expect(page.locator(".cap")).to_have_text("Cap $10.00")
    show(page, url, job, "transcripts", "planner")
    expect(page.locator(".step.call")).to_contain_text("emit_plan")
    show(page, url, job, "checks")
    expect(page.locator(".output")).to_contain_text(["Ran 9 tests", "FAILED"])
    show(page, url, job, "diff")
    expect(page.locator(".file")).to_have_count(the_demo.changes.files)
    expect(page.locator(".patch .plus")).to_have_count(the_demo.changes.insertions)
    show(page, url, job, "plan")
    expect(page.get_by_text("python3 -m unittest tests.test_server")).to_be_visible()

    assert {request.startswith(url.partition("?")[0]) for request in requests} == {True}


def test_it_works_by_keyboard_in_both_themes_and_on_a_phone(url, page, the_demo):
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, url, the_demo.id, "graph")
    for number, view in enumerate(VIEWS, 1):
        page.keyboard.press(str(number))
        page.wait_for_selector(f"#{view}[aria-busy=false]")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view
    page.keyboard.press("1")
    page.locator(".tabs a").last.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".talk h2")).to_have_text("storage")
    page.locator(".step.prompt summary").press("Enter")
    expect(page.locator(".step.prompt .output")).to_contain_text("Write todo/storage.py")

    light = page.locator("html").evaluate("html => getComputedStyle(html).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).not_to_have_css("background-color", light)
    page.get_by_label("Switch theme").press("Enter")
    expect(page.locator("html")).to_have_css("background-color", light)


def test_a_workflow_is_drawn_by_its_phases(shared_daemon, url, page):
    shared_daemon.model.script("<phased>", [say("Seen.")])
    body = """
        wf.phase("Scan")
        await wf.parallel(wf.agent(f"<phased> {n}", label="scan", agent_type="Explore") for n in range(2))
        wf.phase("Sum up")
        return await wf.agent("<phased> all", label="constructor", agent_type="Explore")
    """
    job = shared_daemon.client.submit(Submission(workflow=Workflow(script=script(body)))).id
    show(page, url, job, "graph")

    expect(status(page)).to_have_text("complete")
    expect(page.locator(".column h3")).to_have_text(["Scan", "Sum up"])
    expect(page.locator(".card strong")).to_have_text(["scan", "scan#2", "constructor"])
    expect(page.locator(".output")).to_have_text("Seen.")
    page.get_by_role("link", name="scan#2").click()
    expect(page.locator(".talk h2")).to_have_text("scan#2")
    expect(page.locator(".said")).to_have_text("Seen.")


def test_a_large_plan_is_drawn_as_bands_that_can_be_searched(shared_daemon, url, page):
    contracts = [contract("root"), *(contract(f"leaf-{number}", depends_on=["root"]) for number in range(60))]
    job = shared_daemon.client.submit(Submission(job=Job(contracts=contracts), approve=True)).id
    show(page, url, job, "graph")
    expect(page.locator(".chip")).to_have_count(61)

    page.get_by_role("link", name="leaf-7").focus()
    expect(page.locator(".chip.near")).to_have_text(["root", "leaf-7"])
    expect(page.locator(".wires path")).to_have_count(1)
    page.get_by_role("searchbox").press_sequentially("f-59")
    expect(page.locator(".chip")).to_have_text(["leaf-59"])
    shared_daemon.client.cancel(job)


def test_a_job_that_is_not_there_says_so(url, page):
    page.goto(f"{url}#/zzzzzz")

    expect(page.get_by_role("alert")).to_contain_text('no job "zzzzzz"')
