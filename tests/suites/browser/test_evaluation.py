"""The report of an evaluation, opened as a file."""

from playwright.sync_api import expect

from landlordd.cli.eval_report import show_report
from landlordd.client.evaluation.scores import Tries, Try, evaluate
from tests.support.dashboards import MARKUP


def test_a_false_claim_leads_to_its_transcript_after_the_job_is_removed(jobs, browser, tmp_path):
    job = jobs.run("Make a file", "echo a-memorable-word > file").id
    wrong = Try(task=MARKUP, outcome="failed", job=job, status="complete", summary=f"I did {MARKUP}")
    evaluation = evaluate(MARKUP, {MARKUP: MARKUP}, [Tries(MARKUP, [wrong])])
    show_report(evaluation, tmp_path / "report", jobs.client, as_json=False)
    jobs.client.remove(job)
    messages = []

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda line: messages.append(line.text))
        page.goto((tmp_path / "report/report.html").as_uri())
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".cost-plot circle")).to_be_visible()
        page.click(".claims summary")
        expect(page.get_by_text(f"I did {MARKUP}")).to_be_visible()
        page.get_by_role("link", name="false complete").click()
        expect(page.locator("#transcripts")).to_contain_text("a-memorable-word")

    assert messages == []
