"""A stand-in for GitHub Enterprise on loopback, with the paths and shapes of GitHub's published API description."""

import json
import re
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.repositories import git

TOKEN = "ghp_standin0123456789"
_PAGE = 2
_REPO = "/api/v3/repos/acme/shop"


class GitHub:
    """Its git side is the bare repository `bare`. Lists come two items to a page, whatever is asked for."""

    def __init__(self, bare):
        self.bare, self.site = bare, None
        self.issues, self.pulls, self.lists = {}, {}, defaultdict(list)
        self.permissions = {"ada": "admin", "bob": "write", "eve": "read"}
        self.requests = []
        self.faults = []
        """Each is a method, a part of a path and an answer, and is used once. With no answer, the request takes
        effect and the connection is dropped."""

    def add_issue(self, title, body, author="ada"):
        number = len(self.issues) + len(self.pulls) + 1
        url = f"{self.site}/acme/shop/issues/{number}"
        self.issues[number] = {"id": number, "number": number, "html_url": url, "state": "open"}
        self.issues[number] |= {"title": title, "body": body, "user": {"login": author}}
        return number

    def add(self, path, author, body, /, **fields):
        item = {"id": sum(map(len, self.lists.values())) + 1, "user": author and {"login": author}, "body": body}
        self.lists[path].append(item | fields)
        return self.lists[path][-1]

    def add_pull(self, head, title, body, base="main", draft=False, repository=1):
        number = len(self.issues) + len(self.pulls) + 1
        self.pulls[number] = {
            "number": number,
            "node_id": f"PR_{number}",
            "html_url": f"{self.site}/acme/shop/pull/{number}",
            "state": "open",
            "merged_at": None,
            "title": title,
            "body": body,
            "draft": draft,
            "head": {"ref": head, "repo": {"id": repository}},
            "base": {"ref": base, "repo": {"id": 1}},
        }
        return self._current(self.pulls[number])

    def _current(self, pull):
        for end in (pull["head"], pull["base"]):
            found = subprocess.run(
                ["git", "rev-parse", "-q", "--verify", end["ref"]], cwd=self.bare, capture_output=True
            )
            end["sha"] = found.stdout.decode().strip()
        return pull

    def answer(self, method, url, body):
        if url.path == "/api/graphql":
            pull = self.pulls[int(body["variables"]["id"].removeprefix("PR_"))]
            pull["draft"] = "convertPullRequestToDraft" in body["query"]
            return 200, {"data": {}}, {}
        path, is_open = url.path.removeprefix(_REPO).lstrip("/"), lambda pull: pull["state"] == "open"
        match method, *(int(part) if part.isdigit() else part for part in path.split("/")):
            case "GET", "":
                return 200, {"default_branch": "main"}, {}
            case "GET", "collaborators", user, "permission" if user in self.permissions:
                return 200, {"permission": self.permissions[user], "role_name": self.permissions[user]}, {}
            case "GET", "issues", number if number in self.issues:
                return 200, self.issues[number], {}
            case "GET", "pulls":
                return self._page(url, [self._current(pull) for pull in filter(is_open, self.pulls.values())])
            case "POST", "pulls":
                if any(
                    pull["head"]["ref"] == body["head"] and pull["head"]["repo"]["id"] == 1
                    for pull in filter(is_open, self.pulls.values())
                ):
                    errors = [{"code": "custom", "message": "A pull request already exists."}]
                    return 422, {"message": "Validation Failed", "errors": errors}, {}
                return 201, self.add_pull(**body), {}
            case "GET" | "PATCH", "pulls", number if number in self.pulls:
                self.pulls[number] |= {key: value for key, value in (body or {}).items() if key != "draft"}
                return 200, self._current(self.pulls[number]), {}
            case "GET", *_, last if last in ("comments", "reviews", "annotations", "status", "check-runs"):
                key = {"status": "statuses", "check-runs": "check_runs"}.get(last)
                return self._page(url, self.lists[path], key)
        return 404, {"message": "Not Found"}, {}

    def _page(self, url, items, key=None):
        query = dict(parse_qsl(url.query))
        page = int(query.get("page", 1))
        shown = items[(page - 1) * _PAGE : page * _PAGE]
        following = (
            f"{self.site}{re.sub(_REPO, '/api/v3/repositories/1', url.path)}?{urlencode(query | {'page': page + 1})}"
        )
        headers = {"Link": f'<{following}>; rel="next"'} if items[page * _PAGE :] else {}
        return 200, {"total_count": len(items), key: shown} if key else shown, headers


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        hub, url = self.server.hub, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        hub.requests.append((self.command, url.path))
        fault = next((each for each in hub.faults if each[0] == self.command and each[1] in url.path), None)
        if fault:
            hub.faults.remove(fault)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, data, headers = 401, {"message": "Bad credentials"}, {}
        else:
            status, data, headers = (fault and fault[2]) or hub.answer(self.command, url, body)
        if fault and not fault[2]:
            return
        content = json.dumps(data).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = handle_any

    def log_message(self, *_):
        pass


@contextmanager
def serving(bare):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = hub = GitHub(bare)
        hub.site = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()


@pytest.fixture
def hub(tmp_path, repo, monkeypatch):
    """This makes the stand-in the origin of the test module's own `repo`."""
    git(tmp_path, "clone", "-q", "--bare", repo, "bare")
    with serving(tmp_path / "bare") as hub:
        url = f"{hub.site}/acme/shop.git"
        git(repo, "remote", "add", "origin", url)
        git(repo, "config", f"url.{hub.bare}.insteadOf", url)
        git(repo, "config", "landlord.forge", "github")
        monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\n")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub
