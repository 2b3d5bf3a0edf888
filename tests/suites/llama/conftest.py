"""llama.cpp's server with a tiny model. Needs micromamba, unless llama-server is on the PATH."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / ".cache" / "llama"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def server_program():
    program = Path(shutil.which("llama-server") or CACHE / "env/bin/llama-server")
    if not program.exists():
        run("micromamba", "create", "-qy", "-p", CACHE / "env", "-c", "conda-forge", "llama.cpp=*=cpu*")
    return program


def model_file():
    target, partial, python = CACHE / "model.gguf", CACHE / "model.partial", CACHE / "venv/bin/python"
    if not target.exists():
        run(sys.executable, "-m", "venv", CACHE / "venv")
        run(python, "-m", "pip", "install", "-q", "gguf", "huggingface-hub", "ml-dtypes", "safetensors")
        run(python, HERE / "convert.py", MODEL, partial, env=os.environ | {"HF_HUB_CACHE": str(CACHE / "hub")})
        partial.rename(target)
    return target


def is_ready(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    command = [server_program(), "--model", model_file(), "--jinja", "--chat-template-file", HERE / "tools.jinja"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command += f"--host 127.0.0.1 --port {port} --ctx-size 4096 --parallel 1 --threads 1 --temp 0".split()
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            server.kill()
