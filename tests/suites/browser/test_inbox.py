from playwright.sync_api import expect

from landlordd.testing import finish, give_up, write
from tests.support.dashboards import MARKUP


def test_the_inbox_groups_a_batch_and_takes_an_answer(shared_daemon, url, page):
    model, client = shared_daemon.model, shared_daemon.client
    model.script("Inbox: prove", [write("made", "") + finish()])
    model.script("Inbox: ask", [give_up(f"Which file? {MARKUP}"), write("made", "") + finish()])
    backlog = [
        {"name": "easy", "goal": "Inbox: prove"},
        {"name": MARKUP, "goal": "Inbox: ask"},
        {"name": "broken", "goal": "Inbox: fail", "setup": "exit 3"},
    ]
    jobs = client.submit_batch(backlog, plan=False, verify="test -e made", labels=["inbox"])
    other = client.submit("Inbox: prove, with no label", plan=False)
    client.wait_all([*jobs, other])
    client.record_pull_request(jobs[0].id, 12, "https://forge.example.com/pulls/12", "easy")

    def rows(title):
        return page.locator(".panel", has=page.get_by_role("heading", name=title, exact=True)).locator("tr.linked")

    page.goto(url)
    expect(rows("Complete, not proven").filter(has_text=other.id)).to_have_count(1)
    page.get_by_role("button", name="inbox").click()
    expect(page.locator(".panel h2")).to_have_text(["Needs you", "Proven", "Failed"])
    expect(rows("Needs you")).to_contain_text(f"Which file? {MARKUP}")
    expect(rows("Failed")).to_contain_text("setup failed")
    pull_request = rows("Proven").get_by_role("link", name="PR #12")
    expect(pull_request).to_have_attribute("href", "https://forge.example.com/pulls/12")
    pull_request.click(trial=True)
    rows("Proven").get_by_role("link", name="easy").click()
    expect(page.locator(".byline .tag")).to_have_text("inbox")
    expect(page.locator(".byline a")).to_have_attribute("href", "https://forge.example.com/pulls/12")
    page.go_back()

    page.get_by_role("button", name="Answer").click()
    page.get_by_label("Your answer").fill("The one called made")
    page.get_by_role("button", name="Resume the job").click()
    expect(rows("Proven")).to_have_count(2)

    page.get_by_label("Find a job").fill("BROKEN")
    expect(page.locator(".panel h2")).to_have_text(["Failed"])
    rows("Failed").get_by_role("link").click()
    expect(page.get_by_role("heading", name="Inbox: fail")).to_be_visible()
    assert page.evaluate("window.taken") is None
