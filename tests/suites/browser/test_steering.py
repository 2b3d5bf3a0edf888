from playwright.sync_api import expect

from landlordd.spec.job import Budget, Job, Submission
from landlordd.testing import Hold, bash, call, claim, give_up, refuse, say, write
from tests.support.browsers import show
from tests.support.dashboards import MARKUP, dashboard_of, web_server
from tests.support.engines import contract


def press(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).first.click()


def expect_status(page, status):
    expect(page.locator(".byline .badge")).to_have_text(status)


def test_approve(shared_daemon, url, page):
    shared_daemon.model.script("<approved>", [claim("done")])
    job = shared_daemon.client.submit(Submission(job=Job(contracts=[contract("approved")]), approve=True)).id
    show(page, url, job, "graph")

    page.get_by_role("link", name="Read the plan").click()
    expect(page.locator(".facts").first).to_contain_text("<approved>")
    press(page, "Approve", "Back")
    assert shared_daemon.client.status(job).status == "waiting"
    press(page, "Approve", "Run the plan")

    expect_status(page, "complete")


def test_tell(shared_daemon, url, page):
    hold = Hold()
    shared_daemon.model.script("<told>", [bash("true").held(hold), claim("done")])
    job = shared_daemon.client.submit(Job(contracts=[contract("told")])).id
    show(page, url, job, "transcripts")
    hold.wait()
    box = page.get_by_label("Message")

    box.fill("x" * 20_001)
    press(page, "Tell")
    expect(page.get_by_role("alert")).to_contain_text("20,000 characters")
    expect(box).to_have_value("x" * 20_001)
    box.fill("Use 2 spaces")
    box.press("Enter")
    expect(page.get_by_text("Sent.")).to_be_visible()
    expect(box).to_have_value("")
    hold.release()

    expect_status(page, "complete")
    expect(page.locator(".note")).to_contain_text("Use 2 spaces")
    assert "Use 2 spaces" in str(shared_daemon.model.requests_for("<told>")[-1].messages[-1])


def test_allow(idle_daemon, model, page):
    hold = Hold()
    with web_server() as host:
        idle_daemon.configure(private_hosts=[host])
        fetch = call("web_fetch", url=f"http://{host}/")
        model.script("<a>", [fetch, fetch.held(hold), claim("done")])
        job = idle_daemon.start().client.submit(Job(contracts=[contract("a")])).id
        with dashboard_of(idle_daemon) as url:
            show(page, url, job, "network")
            expect(page.locator(".callout")).to_contain_text(f"{host} was refused")

            press(page, "Allow a host")
            page.get_by_role("textbox", name="Host").fill("not a host")
            press(page, "Allow the host")
            expect(page.get_by_role("alert")).to_contain_text("is not a host")
            page.keyboard.press("Escape")
            press(page, "Allow", "Allow the host")
            expect(page.locator(".callout")).to_have_count(0)
            hold.release()

            expect_status(page, "complete")
            expect(page.locator("tbody .badge")).to_have_text(["refused", "allowed"])
            expect(page.get_by_role("button", name="Allow", exact=True)).to_have_count(0)


def test_cancel_and_then_resume_from_elsewhere(shared_daemon, url, page):
    hold = Hold()
    shared_daemon.model.script("<stopped>", [claim("done").held(hold)])
    job = shared_daemon.client.submit(Job(contracts=[contract("stopped")])).id
    show(page, url, job, "graph")
    hold.wait()

    press(page, "Cancel", "Cancel the job")
    expect_status(page, "cancelled")
    assert shared_daemon.client.status(job).status == "cancelled"
    hold.release()
    shared_daemon.client.resume(job)

    expect_status(page, "complete")


def test_resume_with_a_hint(shared_daemon, url, page):
    shared_daemon.model.script("<stuck>", [refuse()], [say("Got it.") + claim("done")])
    job = shared_daemon.client.submit(Job(contracts=[contract("stuck", max_retries=0)])).id
    show(page, url, job, "graph")
    page.get_by_role("link", name="See what went wrong").click()

    press(page, "Resume")
    page.get_by_label("Hint").fill("Try the other door")
    page.get_by_label("New cap in dollars").fill("12.5")
    press(page, "Resume the job")

    expect_status(page, "complete")
    expect(page.locator(".divider")).to_have_text(["Attempt 1", "Attempt 2"])
    assert "Try the other door" in str(shared_daemon.model.requests_for("<stuck>")[-1].messages)
    assert shared_daemon.client.status(job).max_dollars == 12.5


def test_resume_asks_for_the_cap_that_was_reached(shared_daemon, url, page):
    shared_daemon.model.script("<capped>", [bash("true"), claim("done")])
    job = shared_daemon.client.submit(Job(contracts=[contract("capped")], budget=Budget(max_steps=1))).id
    show(page, url, job, "graph")

    press(page, "Resume")
    page.get_by_label("New cap in steps").fill("5")
    press(page, "Resume the job")

    expect_status(page, "complete")


def test_answer_an_agent_that_gave_up_and_correct_its_check(shared_daemon, url, page):
    replies = [write("a", "1") + give_up(f"Which file? {MARKUP}"), claim("done", {"summary": f"Wrote a. {MARKUP}"})]
    shared_daemon.model.script("<asks>", replies)
    job = shared_daemon.client.submit(Job(contracts=[contract("asks")], verify="cat b")).id
    show(page, url, job, "transcripts", "baseline")
    expect(page.locator(".callout")).to_contain_text(f"needs your answerWhich file? {MARKUP}")
    expect(page.get_by_text("already fails on the starting files")).to_be_visible()
    expect(page.get_by_role("log")).to_contain_text("cat: b: No such file")

    press(page, "Answer")
    page.get_by_label("Your answer").fill("The file a")
    page.get_by_label("Corrected check").fill("cat a")
    press(page, "Resume the job")

    expect(page.locator(".callout")).to_have_text("Proven: cat a fails without this change and passes with it")
    expect(page.locator(".account .words")).to_have_text(f"Wrote a. {MARKUP}")
    assert "The file a" in shared_daemon.model.requests_for("<asks>")[-1].last_message
    show(page, url, job, "checks")
    expect(page.locator(".entry").first).to_contain_text("fails without the change")
