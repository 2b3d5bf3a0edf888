"""The start of a program that misuses the gateway from a container. It needs only the standard library."""

import contextlib
import json
import os
import socket

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def asking(api, text, **fields):
    model = "claude-sonnet-5-5" if api == "messages" else "gpt-5.5"
    turns = {"input" if api == "responses" else "messages": [{"role": "user", "content": text}]}
    return {"model": model, **turns, **fields}


def head(path, *headers):
    return "\r\n".join([f"POST {PATHS.get(path, path)} HTTP/1.1", "host: gateway", *headers, "", ""]).encode()


def connect(*pieces, port=None):
    """Send what the other side will take, and return the socket."""
    port = port or int(os.environ["ANTHROPIC_BASE_URL"].split(":")[2])
    client = socket.create_connection(("127.0.0.1", port), timeout=60)
    with contextlib.suppress(ConnectionError):
        for piece in pieces:
            client.sendall(piece)
    return client


def begin(path, body, port=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return connect(head(path, f"content-length: {len(data)}"), data, port=port)


def answer(client):
    with client, client.makefile("rb") as stream:
        return stream.read().decode()


def post(path, body, port=None):
    return answer(begin(path, body, port))


def report(found):
    with open("found.json", "w") as file:
        json.dump(found, file)
