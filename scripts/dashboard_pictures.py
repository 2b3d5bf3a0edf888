"""Makes the pictures of docs/dashboard.md from the demo: python -m scripts.dashboard_pictures

Needs Docker, Debian's chromium and the `browser` extra. The model's replies are scripted.
"""

import io
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page

from benchmarks.large_job import add_large_job
from benchmarks.rig import warm_daemon
from landlordd.spec.contract import Contract
from landlordd.spec.job import Budget, Job, Submission
from landlordd.testing import Hold, call, demo, finish, give_up, say, write
from tests.support.browsers import chromium, show
from tests.support.daemons import Daemon, eventually
from tests.support.dashboards import dashboard_of, web_server

_PICTURES = Path(__file__).parents[1] / "docs/pictures"
_WIDTH = 1120


class Camera:
    def __init__(self, page: Page, url: str) -> None:
        self.page = page
        self.url = url

    def whole(self, name: str, job: str, view: str, height: int) -> None:
        show(self.page, self.url, job, view)
        self.take(name, 0, height)

    def view(self, job: str, view: str, *role: str, height: int = 620) -> None:
        """From the tabs down."""
        show(self.page, self.url, job, view, *role)
        self.take(view, self.page.locator(".tabs").bounding_box()["y"] - 8, height)

    def take(self, name: str, top: float, height: int) -> None:
        self.page.mouse.move(0, 0)
        end = self.page.locator("main").evaluate("main => main.getBoundingClientRect().bottom - 20")
        clip = {"x": 0, "y": top, "width": _WIDTH, "height": min(height, end - top)}
        picture = Image.open(io.BytesIO(self.page.screenshot(clip=clip, full_page=True))).convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
            _PICTURES / f"dashboard-{name}.png", optimize=True
        )


def the_demo(camera: Camera, daemon: Daemon) -> None:
    demo.script(daemon.model)
    client = daemon.client
    job = client.submit(Submission(job=demo.JOB.model_copy(update={"budget": Budget(max_dollars=1)}), approve=True)).id
    eventually(lambda: client.status(job).status == "waiting")
    camera.whole("plan", job, "plan", 720)
    client.approve(job)
    client.wait(job)
    camera.page.reload()
    camera.whole("graph", job, "graph", 720)
    for view in ("timeline", "spend", "checks", "diff", "activity"):
        camera.view(job, view)
    show(camera.page, camera.url, job, "transcripts", "storage")
    camera.page.locator(".step.call", has_text="python3 -m unittest").locator("summary").last.click()
    camera.page.emulate_media(color_scheme="dark")
    camera.view(job, "transcripts", "storage", height=720)
    camera.page.emulate_media(color_scheme="light")


def a_refused_host(camera: Camera, daemon: Daemon, host: str) -> None:
    contract = Contract(role="editor", objective="Hold the README to the style guide")
    hold = Hold()
    daemon.model.script(contract.objective, [call("web_fetch", url=f"http://{host}/style"), say("Done.").held(hold)])
    job = daemon.client.submit(Job(goal=contract.objective, contracts=[contract])).id
    hold.wait()
    camera.whole("network", job, "network", 720)
    hold.release()


def the_inbox(camera: Camera, daemon: Daemon) -> None:
    question = "Should a refund go back to the card, or become store credit?\nThe issue says both."
    backlog = {
        "csv-export": ("Export orders as CSV", write("done", "") + finish()),
        "refunds": ("Let staff refund an order", give_up(question)),
        "time-zones": ("Show delivery times in the customer's time zone", write("done", "") + finish()),
        "slow-search": ("Make search quick for long queries", write("done", "") + finish("It scanned every product.")),
    }
    for goal, reply in backlog.values():
        daemon.model.script(goal, [reply.usage(input_tokens=900 * len(goal), output_tokens=4000)])
    jobs = [{"name": name, "goal": goal} for name, (goal, _) in backlog.items()]
    jobs.append({"name": "pdf", "goal": "Attach invoices as PDF", "setup": "wkhtmltopdf --version"})
    (source := daemon.folder / "shop").mkdir()
    client = daemon.client
    results = client.wait_all(
        client.submit_batch(jobs, source=source, verify="test -e done", labels=["night"], plan=False)
    )
    client.record_pull_request(results[0].id, 41, "https://forge.example.com/shop/pulls/41", "csv-export")
    camera.page.goto(f"{camera.url}#/")
    camera.page.get_by_role("button", name="night").click()
    camera.take("jobs", 0, 1000)


def main() -> None:
    with web_server() as host, warm_daemon(private_hosts=[host]) as daemon, chromium() as browser:
        daemon.ctl("rm", "last")
        large = add_large_job(daemon)
        with dashboard_of(daemon) as url:
            page = browser.new_page(viewport={"width": _WIDTH, "height": 1000}, reduced_motion="reduce")
            camera = Camera(page, url)
            the_demo(camera, daemon)
            a_refused_host(camera, daemon, host)
            the_inbox(camera, daemon)
            page.emulate_media(color_scheme="dark")
            camera.whole("large", large, "graph", 1000)


if __name__ == "__main__":
    main()
