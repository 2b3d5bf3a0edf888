"""How long the page of a job with 300 tenants and 50,000 events takes to open, against the demo's.

Each time is from asking a blank tab for the address until the view is drawn with its data and has been painted.
Needs Debian's chromium, and the `browser` extra.
"""

import asyncio
import sys
from functools import partial

from playwright.async_api import Page, async_playwright

from benchmarks.large_job import STAGES, add_large_job
from benchmarks.measure import interleave, meets, print_timings
from benchmarks.rig import warm_daemon
from landlordd.testing import demo
from tests.support.browsers import FLAGS, VIEWS, chromium_path
from tests.support.dashboards import dashboard_of

_MAX_TIMES_THE_DEMO = 3
_PAINTED = """view => new Promise(done => {
    const isDrawn = () => document.querySelector(`#${view}[aria-busy=false]`);
    const look = () => (isDrawn() ? setTimeout(done) : requestAnimationFrame(look));
    requestAnimationFrame(look);
})"""
_READABLE = """() => [...document.querySelectorAll(".slot .clip")].filter(name =>
    name.scrollWidth <= name.clientWidth && parseFloat(getComputedStyle(name).fontSize) >= 12
        && name.getBoundingClientRect().right <= innerWidth).length"""


async def _open(page: Page, url: str, job: str, view: str) -> None:
    await page.goto(f"{url}#/{job}/{view}", wait_until="commit")
    await page.evaluate(_PAINTED, view)


async def _measure(url: str, jobs: dict[str, str]) -> bool:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        met = []
        for view in VIEWS:
            contenders = {name: partial(_open, page, url, job, view) for name, job in jobs.items()}
            rounds = 15 if view == "graph" else 5
            timings = await interleave(contenders, rounds, warm_up=1, between=partial(page.goto, "about:blank"))
            print_timings(f"Opening the page at its {view}", timings)
            ratio = timings["300 tenants"].median / timings["the demo"].median
            met.append(meets("times the demo's", ratio, at_most=_MAX_TIMES_THE_DEMO))
        await _open(page, url, jobs["300 tenants"], "graph")
        print("\nThe graph, 1,440 pixels wide")
        readable = await page.evaluate(_READABLE)
        return all([*met, meets("names shown whole, at 12 px or more", readable, at_least=sum(STAGES.values()))])


def main() -> None:
    with warm_daemon() as daemon:
        demo.script(daemon.model)
        client = daemon.client
        jobs = {"the demo": client.wait(client.submit(demo.JOB).id).id, "300 tenants": add_large_job(daemon)}
        with dashboard_of(daemon) as url:
            is_met = asyncio.run(_measure(url, jobs))
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
