"""The script of `landlordctl demo`: a plan, and four tenants that write the files in todo-api/."""

from pathlib import Path

from landlordd.spec.contract import Checkpoint, Contract
from landlordd.spec.job import Job
from landlordd.testing import Answer, ScriptedModel, bash, call, claim, offered, plan, say, write

JOB = Job(
    goal="Build a REST API for a todo app with CRUD endpoints and SQLite storage",
    image="slim",
    verify="python3 -m unittest && python3 -m doctest README.md",
)

_FILES = Path(__file__).with_name("todo-api")
_SECONDS_PER_REPLY = 0.3
_FLAW = {"old": "id INTEGER PRIMARY KEY,", "new": "id INTEGER PRIMARY KEY AUTOINCREMENT,"}


def _tested(module: str, *lists: str) -> Checkpoint:
    """The module's tests pass, and the tenant hands these lists of names on to its dependents."""
    names = {"type": "array", "items": {"type": "string"}, "minItems": 1}
    return Checkpoint(
        name="tests-pass",
        description=f"The tests of todo/{module}.py pass",
        schema={"type": "object", "properties": dict.fromkeys(lists, names), "required": list(lists)},
        verify=f"python3 -m unittest tests.test_{module}",
    )


_STORAGE = Contract(
    role="storage",
    objective="Keep todos in SQLite",
    prompt="Write todo/storage.py, with tests: a Store that adds, lists, gets, updates and deletes todos.",
    checkpoints=[_tested("storage", "methods")],
)
_VALIDATION = Contract(
    role="validation",
    objective="Check request bodies",
    prompt="Write todo/validation.py, with tests: parse a JSON body into a title and a done flag.",
    checkpoints=[_tested("validation", "fields")],
)
_SERVER = Contract(
    role="server",
    objective="Serve the CRUD endpoints",
    prompt="Write todo/server.py and todo/__main__.py, with tests: serve the store as JSON under /todos.",
    depends_on=["storage", "validation"],
    checkpoints=[_tested("server", "routes")],
    protect=["tests/test_storage.py", "tests/test_validation.py"],
)
_DOCS = Contract(
    role="docs",
    objective="Write the README",
    prompt="Write README.md: how to start the API, its routes under /todos, and examples that doctest runs.",
    depends_on=["validation"],
    checkpoints=[Checkpoint(name="examples-run", verify="python3 -m doctest README.md")],
    model="fast",
)


def script(model: ScriptedModel) -> None:
    model.script(offered("emit_plan"), [plan(_STORAGE, _VALIDATION, _SERVER, _DOCS)])
    for contract, replies in _tenants():
        model.script(contract.instructions, [reply.after(_SECONDS_PER_REPLY) for reply in replies])


def _tenants() -> list[tuple[Contract, list[Answer]]]:
    draft = write("todo/storage.py", _read("todo/storage.py").replace(_FLAW["new"], _FLAW["old"]))
    stores = claim("tests-pass", {"methods": ["add", "all", "get", "update", "delete"]})
    storage = [
        draft + _writing("todo/__init__.py", "tests/__init__.py", "tests/test_storage.py"),
        say("That should do, with no need to run the tests.") + stores,
        say("SQLite reuses the highest id unless told not to.") + call("file_edit", _FLAW, path="todo/storage.py"),
        bash("python3 -m unittest tests.test_storage"),
        stores,
    ]
    validation = [
        _writing("todo/validation.py", "tests/test_validation.py"),
        bash("python3 -m unittest tests.test_validation"),
        claim("tests-pass", {"fields": ["title", "done"]}),
    ]
    server = [
        call("file_read", path="todo/storage.py") + call("file_read", path="todo/validation.py"),
        _writing("todo/server.py", "todo/__main__.py", "tests/test_server.py"),
        bash("python3 -m unittest"),
        claim("tests-pass", {"routes": ["/todos", "/todos/ID"]}),
    ]
    docs = [call("file_read", path="todo/validation.py"), _writing("README.md"), claim("examples-run")]
    return [(_STORAGE, storage), (_VALIDATION, validation), (_SERVER, server), (_DOCS, docs)]


def _writing(*paths: str) -> Answer:
    return sum((write(path, _read(path)) for path in paths), Answer())


def _read(path: str) -> str:
    return (_FILES / path).read_text(encoding="utf-8")
