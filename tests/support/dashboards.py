"""`landlordctl web` beside a test's daemon, a web server for tenants to ask for, and text that tries to be more."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARKUP = "<img src=x onerror=window.taken=1></script><script>window.taken=1</script><!--"
MARKDOWN = "**bold** [link](https://example.com) @octocat fixes #1 | `` ``` </details>"
ESCAPES = "\x1b[31mred\x1b]0;title\x07\u202e"
SPELLED_OUT = r"\x1b[31mred\x1b]0;title\x07\u202e"


@contextmanager
def dashboard_of(daemon, *arguments):
    """Gives its address, token and all."""
    process = daemon.spawn("web", "--json", *arguments)
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield json.loads(line)["url"]
    finally:
        process.terminate()
        process.wait()


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"Write short sentences.")

    def log_message(self, *_):
        pass


@contextmanager
def web_server():
    """Gives its host and port, which a daemon needs among its `private_hosts`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
