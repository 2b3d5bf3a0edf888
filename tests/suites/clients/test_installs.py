"""Local packages install with no flags and no network, in a real sandbox of the default flavour."""

import json

from landlordd.sandbox.egress.proxy import Proxy
from landlordd.spec.settings import Settings
from tests.support.sandboxes import spec_for

PYPROJECT = """
[build-system]
requires = ["setuptools>=61"]
build-backend = "setuptools.build_meta"
[project]
name = "greet"
version = "1"
scripts = {greet = "greet:main"}
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "src/greet/__init__.py": "def main(): print('hello')",
    "native/setup.py": "from setuptools import *\nsetup(name='native', ext_modules=[Extension('native', ['n.c'])])",
    "native/n.c": '#include <Python.h>\nstatic PyModuleDef m = {PyModuleDef_HEAD_INIT, "native"};\n'
    "PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&m); }",
    "tool/package.json": json.dumps({"name": "tool", "version": "1.0.0", "bin": {"tool": "index.js"}}),
    "tool/index.js": "#!/usr/bin/env node\nconsole.log('tool ran')",
}


async def install(backend, script):
    """The script's output, and the hosts that it was refused."""
    image = await backend.prepare_image("default", print)
    decisions = []
    proxy = Proxy(Settings(), lambda: "none", decisions.append, job="job")
    async with backend.open(spec_for(image, egress=proxy)) as sandbox:
        for path, text in FILES.items():
            await sandbox.write_bytes(path, text.encode())
        done = await sandbox.run(script, timeout=240)
    assert done.ok, done.report()
    return done.output, decisions


async def test_pip(backend):
    output, _ = await install(
        backend,
        "pip install -e . && pip install ./native && sed -i s/hello/edited/ src/greet/__init__.py"
        " && pytest --version && cd /tmp && greet && python -c 'import native; print(native.__file__)'",
    )
    assert "\nedited\n/home/tenant/.local/" in output


async def test_npm(backend):
    output, decisions = await install(
        backend, "npm install ./tool && npm install -g ./tool && node -e 'require(\"tool\")' && tool"
    )
    assert output.endswith("tool ran\ntool ran\n")
    assert decisions == []
