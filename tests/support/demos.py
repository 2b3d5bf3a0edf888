"""Runs `landlordctl demo` as a user would, and tries the API that it delivers."""

import os
import subprocess
import sys

import httpx2


def demo_env(folder):
    """No key and no settings, and all state inside `folder`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LANDLORD_", "ANTHROPIC_", "PYTHON"))}
    return inherited | {f"XDG_{name}_HOME": str(folder / name.lower()) for name in ("CACHE", "CONFIG", "STATE")}


def check_todo_api(folder):
    tests = subprocess.run([sys.executable, "-m", "unittest"], cwd=folder, capture_output=True, text=True)
    assert tests.returncode == 0, tests.stderr
    assert "Ran 9 tests" in tests.stderr

    command = [sys.executable, "-m", "todo", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().removeprefix("Serving ").strip()
            assert httpx2.post(url, json={"title": "Buy milk"}, trust_env=False).status_code == 201
            assert httpx2.get(url, trust_env=False).json() == [{"id": 1, "title": "Buy milk", "done": False}]
        finally:
            server.kill()
    assert (folder / "todos.db").read_bytes().startswith(b"SQLite")
