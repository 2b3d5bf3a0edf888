"""`landlordctl web` over HTTP. What the page does with it is tested in tests/suites/browser."""

import os
import pty
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from landlordd.spec.job import Job, Submission
from tests.support.daemons import eventually
from tests.support.dashboards import dashboard_of
from tests.support.engines import contract


@pytest.fixture(scope="module")
def url(shared_daemon):
    with dashboard_of(shared_daemon) as address:
        yield urlsplit(address)


@pytest.fixture(scope="module")
def web(url):
    with httpx2.Client(base_url=f"http://{url.netloc}", trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def bearer(url):
    return {"Authorization": f"Bearer {url.query.removeprefix('token=')}"}


@pytest.fixture(scope="module")
def job(shared_daemon):
    """One that waits for approval."""
    client = shared_daemon.client
    job = client.submit(Submission(job=Job(contracts=[contract("never-runs")]), approve=True)).id
    eventually(lambda: client.status(job).status == "waiting")
    yield job
    client.cancel(job)


def test_it_listens_on_loopback_alone(url):
    listening = [each.laddr.ip for each in psutil.net_connections() if each.laddr[1:] == (url.port,) and not each.raddr]

    assert listening == ["127.0.0.1"]


@pytest.mark.parametrize("token", [None, "", "wrong", "%C3%A9"])
def test_nothing_is_served_without_the_token(web, job, shared_daemon, token):
    headers = {"Authorization": f"Bearer {token}".strip()} if token is not None else {}
    page = web.get("/" if token is None else f"/?token={token}")
    others = [web.get(path, headers=headers) for path in ("/v1/jobs", f"/v1/jobs/{job}/overview", "/elsewhere")]
    others.append(web.post(f"/v1/jobs/{job}/cancel", headers=headers))

    assert [answer.status_code for answer in (page, *others)] == [403] * 5
    assert "open the whole address" in page.text
    assert shared_daemon.client.status(job).status == "waiting"


def test_host_and_origin_must_be_its_own(web, url, bearer, job, shared_daemon):
    strangers = [
        {"Host": f"example.com:{url.port}"},
        {"Host": f"127.0.0.1.example.com:{url.port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "https://example.com"},
        {"Origin": f"http://127.0.0.1:{url.port + 1}"},
        {"Origin": "null"},
    ]
    for headers in strangers:
        assert web.get(f"/?{url.query}", headers=headers).status_code == 403, headers
        assert web.post(f"/v1/jobs/{job}/approve", json={}, headers=bearer | headers).status_code == 403, headers
    own = {"Host": f"localhost:{url.port}", "Origin": f"http://localhost:{url.port}"}

    assert job in [row["id"] for row in web.get("/v1/jobs", headers=bearer | own).json()]
    assert shared_daemon.client.status(job).status == "waiting"


def test_the_page_may_run_only_itself_and_loads_nothing(web, url):
    page = web.get(f"/?{url.query}")
    policy = dict(rule.split(" ", 1) for rule in page.headers["Content-Security-Policy"].split("; "))

    assert re.fullmatch(r"'sha256-\S+'", policy.pop("script-src"))
    assert re.fullmatch(r"'sha256-\S+'", policy.pop("style-src"))
    assert policy == {
        **dict.fromkeys(["default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"], "'none'"),
        "img-src": "data:",
        "connect-src": "'self'",
        "require-trusted-types-for": "'script'",
    }
    assert set(re.findall(r"https?://[\w./]+", page.text)) == {"http://www.w3.org/2000/svg"}
    assert not re.search(r"^(import|export) ", page.text, re.MULTILINE)
    assert (page.headers["Referrer-Policy"], page.headers.get("Set-Cookie")) == ("no-referrer", None)


def test_only_the_calls_that_the_page_needs_reach_the_daemon(web, bearer, job):
    kept_back = [
        ("POST", "/v1/jobs"),
        ("POST", "/v1/daemon/stop"),
        ("GET", "/v1/daemon"),
        ("DELETE", f"/v1/jobs/{job}"),
        ("POST", f"/v1/jobs/{job}/shells"),
        ("GET", f"/v1/jobs/{job}/files"),
        ("GET", f"/v1/jobs/{job}/cancel"),
        ("GET", "/v1/jobs/..%2Fdaemon%3F/plan"),
    ]
    for method, path in kept_back:
        assert "dashboard has no such" in web.request(method, path, headers=bearer).json()["error"]["message"], path

    overview = web.get(f"/v1/jobs/{job}/overview", headers=bearer).json()
    refusal = web.post(f"/v1/jobs/{job}/allow", json={"host": "not a host"}, headers=bearer)
    flood = web.post(f"/v1/jobs/{job}/tell", content=bytes(2**20 + 1), headers=bearer)

    assert [tenant["role"] for tenant in overview["tenants"]] == ["never-runs"]
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, "bad_input")
    assert flood.status_code == 413


def test_a_port_that_is_taken_is_bad_input(shared_daemon, url):
    refused = shared_daemon.ctl("web", "--port", str(url.port), status=2)

    assert f"cannot listen on port {url.port} (Address already in use): give another --port" in refused.stderr


def test_a_browser_opens_only_from_a_terminal_and_its_arguments_hold_no_token(shared_daemon, job, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o755)
    piped = shared_daemon.spawn("web", env={"BROWSER": str(browser)})
    assert piped.stdout.readline().startswith("http://127.0.0.1:")
    screen, terminal = pty.openpty()
    watched = shared_daemon.spawn("web", job, env={"BROWSER": str(browser)}, stdout=terminal)
    os.close(terminal)

    with open(screen) as lines:
        printed = lines.readline().strip()
        (argument,) = eventually(lambda: opened.exists() and opened.read_text().split())
        signpost = Path(urlsplit(argument).path)
        assert printed.endswith(f"#/{job}")
        assert printed in signpost.read_text()
        assert "token" not in argument
        assert signpost.parent.stat().st_mode & 0o077 == 0
        for process in (piped, watched):
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0

    assert opened.read_text().split() == [argument]
    assert not signpost.exists()


def test_report_writes_the_format_that_is_asked_for(shared_daemon, job, tmp_path):
    written = shared_daemon.json("report", job, "-o", tmp_path / "report.HTML")
    printed = shared_daemon.ctl("report", job, "-o", "-").stdout
    unknown = shared_daemon.ctl("report", job, "-o", tmp_path / "report.pdf", status=2)

    assert (written["job"], written["format"]) == (job, "html")
    assert (tmp_path / "report.HTML").read_text().startswith("<!doctype html>")
    assert printed.startswith(f"## Landlord job {job}: waiting\n")
    assert "end its name in .html or .md" in unknown.stderr
