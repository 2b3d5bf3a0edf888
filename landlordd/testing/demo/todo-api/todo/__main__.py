"""Serves the API on loopback until Ctrl-C."""

import argparse
import contextlib

from .server import Server
from .storage import Store


def main() -> None:
    parser = argparse.ArgumentParser(prog="todo", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    parser.add_argument("--database", default="todos.db")
    options = parser.parse_args()
    try:
        server = Server(Store(options.database), options.port)
    except OSError as error:
        parser.error(f"cannot listen on port {options.port}: {error.strerror}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving http://127.0.0.1:{server.server_port}/todos", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
