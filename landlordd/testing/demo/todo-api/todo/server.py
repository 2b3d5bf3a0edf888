"""The HTTP layer: routes, statuses and JSON."""

import json
import re
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from .storage import NotFound, Store
from .validation import Invalid, parse

MAX_BODY = 64 * 1024
ROUTE = re.compile(r"/todos(?:/([0-9]{1,18}))?/?")


class Server(ThreadingHTTPServer):
    def __init__(self, store: Store, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.store = store


class Handler(BaseHTTPRequestHandler):
    server: Server

    def serve(self) -> None:
        try:
            self.respond(*self.route(self.read_body()))
        except NotFound as error:
            self.respond(HTTPStatus.NOT_FOUND, {"error": str(error)})
        except Invalid as error:
            self.respond(HTTPStatus.BAD_REQUEST, {"error": str(error)})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def route(self, body: bytes) -> tuple[HTTPStatus, object]:
        found = ROUTE.fullmatch(urlsplit(self.path).path)
        if not found:
            raise NotFound("there is no such path: try /todos")
        return self.on_one(int(found[1]), body) if found[1] else self.on_all(body)

    def on_all(self, body: bytes) -> tuple[HTTPStatus, object]:
        if self.command == "GET":
            return HTTPStatus.OK, self.server.store.all()
        if self.command == "POST":
            return HTTPStatus.CREATED, self.server.store.add(**parse(body))
        return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "use GET or POST"}

    def on_one(self, todo_id: int, body: bytes) -> tuple[HTTPStatus, object]:
        store = self.server.store
        if self.command == "GET":
            return HTTPStatus.OK, store.get(todo_id)
        if self.command in ("PUT", "PATCH"):
            return HTTPStatus.OK, store.update(todo_id, **parse(body, partial=self.command == "PATCH"))
        if self.command == "DELETE":
            store.delete(todo_id)
            return HTTPStatus.NO_CONTENT, None
        return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "use GET, PUT, PATCH or DELETE"}

    def read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_BODY:
            raise Invalid(f"Content-Length must be a number up to {MAX_BODY}")
        return self.rfile.read(int(length))

    def respond(self, status: HTTPStatus, value: object) -> None:
        self.send_response(status)
        body = b""
        if value is not None:
            body = json.dumps(value, default=asdict).encode() + b"\n"
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
