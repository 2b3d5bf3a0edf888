"""Detection is a pure function of a project's files, so these tests give it files in memory."""

import json
import random
from textwrap import dedent

import pytest

from landlordd.client.project.detect import detect
from landlordd.client.project.files import MAX_FILE_BYTES, ProjectFiles
from landlordd.client.project.recipe import as_yaml
from landlordd.client.project.versions import satisfies, toolchain_of_image, version_of
from landlordd.spec.base import parse
from landlordd.spec.job import Job
from landlordd.spec.jobfile import read_job

pytestmark = [pytest.mark.fast, pytest.mark.slow]

PIP = "python -m pip install --upgrade"
PYTEST = "python -m pytest -q"
PACKAGE = '[project]\nname = "shop"\n'
TESTS = {"tests/test_shop.py": ""}
PYTHON = {"pyproject.toml": PACKAGE, **TESTS}
WORKFLOW = ".github/workflows/ci.yml"


def recipe_of(files, untracked=()):
    """Every recipe must also read back from its file as the same job, with no variable of the user's."""
    data = {path: dedent(text).encode() if isinstance(text, str) else text for path, text in files.items()}
    recipe = detect(ProjectFiles(data, data.__getitem__, lambda path: b"" if path in untracked else data[path]))
    written = read_job(as_yaml(recipe.fields(), recipe.notes).encode(), "landlord.yaml")
    assert written == parse(Job, recipe.fields() | {"project": True})
    return recipe


def fields_of(files):
    fields = recipe_of(files).fields()
    return {key: " ".join(value.split()) if isinstance(value, str) else value for key, value in fields.items()}


def package_json(**fields):
    return json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}} | fields)


def workflow(*commands, **job):
    return json.dumps({"jobs": {"test": {"steps": [{"run": each} for each in commands]} | job}})


COMMANDS = {
    "pip": (PYTHON, f"{PIP} -e . pytest", PYTEST),
    "an extra": (
        {"pyproject.toml": PACKAGE + 'optional-dependencies = {test = ["pytest"], docs = []}', **TESTS},
        f"{PIP} -e '.[test]' pytest",
        PYTEST,
    ),
    "a group": (
        {"pyproject.toml": PACKAGE + '[dependency-groups]\ndev = ["pytest"]', **TESTS},
        f"{PIP} pip && {PIP} -e . --group dev pytest",
        PYTEST,
    ),
    "requirements": (
        {"requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": "", **TESTS},
        f"{PIP} -r requirements.txt -r requirements-dev.txt pytest",
        PYTEST,
    ),
    "tox": (
        {
            "setup.py": 'setup(extras_require={"fast": []})',
            "tox.ini": """
                [tox]
                envlist = py{310,311}-dj{4,5}, lint
                [testenv]
                extras = fast
                deps =
                    dj4: Django<5
                    dj5: Django<6
                    py310: tomli
                commands = coverage run -m pytest --cov tests -m "not slow" {posargs:tests}
                """,
            **TESTS,
        },
        f"{PIP} -e '.[fast]' 'Django<5' pytest",
        f"{PYTEST} -m 'not slow' tests",
    ),
    "unittest in CI": (
        {**PYTHON, WORKFLOW: workflow("pip install pytest-mock", "python -m unittest discover -s ${{ env.X }}")},
        f"{PIP} -e . pytest-mock",
        "python -m unittest discover",
    ),
    "Django": ({"manage.py": "", "requirements.txt": ""}, f"{PIP} -r requirements.txt", "python manage.py test"),
    "a uv workspace": (
        {"pyproject.toml": '[dependency-groups]\ntest = ["pytest"]\n[tool.uv.workspace]', "uv.lock": "", **TESTS},
        "uv sync --frozen --all-packages --group test",
        f"uv run --no-sync {PYTEST}",
    ),
    "Poetry": (
        {"pyproject.toml": "[tool.poetry.group.test]\noptional = true", "poetry.lock": "", **TESTS},
        "python -m pip install poetry && poetry install --with test",
        f"poetry run {PYTEST}",
    ),
    "npm": ({"package.json": package_json(), "package-lock.json": ""}, "npm ci", "npm test"),
    "committed packages": ({"package.json": package_json(), "node_modules/a/index.js": ""}, None, "npm test"),
    "an npm workspace": (
        {"package.json": '{"workspaces": ["p/*"]}', "p/a/package.json": package_json()},
        "npm install",
        "npm run test --workspaces --if-present",
    ),
    "pnpm": (
        {"package.json": package_json(), "pnpm-lock.yaml": "lockfileVersion: '9.0'"},
        "pnpm install --frozen-lockfile",
        "pnpm test",
    ),
    "Yarn 1": ({"package.json": package_json(), "yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"),
    "Yarn 4": (
        {"package.json": package_json(packageManager="yarn@4.1.0"), "yarn.lock": ""},
        "yarn install --immutable",
        "yarn test",
    ),
    "a Cargo workspace": (
        {"Cargo.toml": "[workspace]"},
        "cargo fetch && (cargo test --workspace --no-run || true)",
        "cargo test --workspace",
    ),
    "Go": ({"go.mod": "module m\nrequire a.example/b v1.0.0"}, "go mod download", "go test ./..."),
    "vendored Go": ({"go.mod": "module m\nrequire a v1", "vendor/modules.txt": ""}, None, "go test ./..."),
    "a Go workspace": (
        {"go.work": "use (\n\t./a // first\n\t./b\n)", "a/go.mod": "module a", "b/go.mod": "module b"},
        None,
        "go test ./a/... ./b/...",
    ),
    "Gradle": (
        {"build.gradle": ""},
        "gradle --no-daemon testClasses && (gradle --no-daemon test || true)",
        "gradle --no-daemon --offline cleanTest test",
    ),
    "CMake": (
        {"CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)\noption(DISABLE_TESTS "" OFF)\nenable_testing()'},
        "cmake -S . -B ~/build -DA_BUILD_TESTS=ON && (cmake --build ~/build -j2 || true)",
        "cmake -S . -B ~/build -DA_BUILD_TESTS=ON && cmake --build ~/build -j2 && "
        "ctest --test-dir ~/build --output-on-failure --no-tests=error",
    ),
    "the build that CI uses": (
        {"CMakeLists.txt": "enable_testing()", "Makefile": "check:\n", "a.c": "", WORKFLOW: workflow("make check")},
        None,
        "make check",
    ),
    "a Makefile": ({"Makefile": "test := 1\nall check: a\n\t./run\n"}, None, "make check"),
    "subfolders": (
        {"api/go.mod": "module m", "web/package.json": package_json(), "examples/a/Cargo.toml": ""},
        "(cd ./web && npm install)",
        "(cd ./api && go test ./...) && (cd ./web && npm test)",
    ),
    "tooling with no tests": ({**PYTHON, "package.json": package_json(scripts={})}, f"{PIP} -e . pytest", PYTEST),
}


@pytest.mark.parametrize(("files", "setup", "verify"), COMMANDS.values(), ids=COMMANDS)
def test_each_kind_of_project_gets_its_commands(files, setup, verify):
    recipe, fields = recipe_of(files), fields_of(files)
    assert (fields.get("setup"), fields["verify"], recipe.notes) == (setup, verify, [])


RUST_IN_CI = workflow(steps=[{"uses": "dtolnay/rust-toolchain@1.75"}, {"run": "cargo test"}])


def python_matrix(*versions):
    step = {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.py }}"}}
    return workflow(steps=[step, {"run": "pytest"}], strategy={"matrix": {"py": versions}})


@pytest.mark.parametrize(
    ("files", "toolchains"),
    [
        (PYTHON, None),
        ({**PYTHON, ".python-version": "3.10\n", WORKFLOW: python_matrix("3.12")}, {"python": "3.10"}),
        ({**PYTHON, WORKFLOW: python_matrix("3.10", "3.11", "pypy3.10")}, None),
        ({**PYTHON, WORKFLOW: python_matrix("3.12", "3.14t")}, {"python": "3.12"}),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.12,<3.13"'}, {"python": "3.12"}),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.11.4,<3.12"'}, {"python": "3.11"}),
        (
            {**PYTHON, ".tool-versions": "python 3.12.1 3.9\nnodejs 22.1.0 # web"},
            {"python": "3.12.1", "node": "22.1.0"},
        ),
        ({**PYTHON, ".devcontainer.json": '{"image": "devcontainers/python:1-3.12", // why\n}'}, {"python": "3.12"}),
        ({"package.json": "{}"}, {"node": "24"}),
        ({"package.json": "{}", ".nvmrc": "lts/iron"}, {"node": "20"}),
        ({"package.json": package_json(engines={"node": "^18 || ^20"})}, {"node": "20"}),
        ({"package.json": package_json(packageManager="pnpm@9.1.0+sha1.a")}, {"node": "24", "pnpm": "9.1.0"}),
        ({"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel = "1.79.0"'}, {"rust": "1.79.0"}),
        ({"Cargo.toml": "", "rust-toolchain": "nightly-2024-01-01"}, {"rust": "latest"}),
        ({"Cargo.toml": "", "Cargo.lock": "", WORKFLOW: RUST_IN_CI}, {"rust": "1.75"}),
        ({"Cargo.toml": "", WORKFLOW: RUST_IN_CI}, {"rust": "latest"}),
        ({**PYTHON, "uv.lock": "", ".tool-versions": "uv 0.9.1"}, {"uv": "0.9.1"}),
        ({"go.mod": "module m\ngo 1.22.0\ntoolchain go1.23.4"}, {"go": "1.23"}),
        ({"pom.xml": "<project><java.version>17</java.version></project>"}, {"java": "17", "maven": "3"}),
        ({"build.gradle": "", ".tool-versions": "java temurin-21.0.2+13\ngradle 8.5"}, {"java": "21", "gradle": "8.5"}),
    ],
)
def test_toolchains_follow_the_pins(files, toolchains):
    assert fields_of(files).get("toolchains") == toolchains


def test_versions_and_ranges():
    assert [version_of("python", each) for each in ("pypy-3.11", "pypy3.10", "3.x", "v3.9.1")] == [
        None,
        None,
        "3",
        "3.9.1",
    ]
    assert [toolchain_of_image(each) for each in ("devcontainers/python:3", "python:3.9-slim", "alpine:3")] == [
        [],
        [("python", "3.9")],
        [],
    ]
    assert all(satisfies("3.11", each) for each in ("", ">=3.9", "^3.8", "~=3.10", "==3.11.*", ">=3.8,!=3.11.1,<4"))
    assert not any(satisfies("3.11", each) for each in (">=3.12", "<3.11", "~3.10", "~=3.10.1", "!=3.11", "2 - 3.9"))


COMPOSE = """
    services:
      db:
        image: postgres:${PG:-16}-alpine
        ports: ["5433:5432"]
        environment: [POSTGRES_USER=shop, "POSTGRES_PASSWORD=${DB_PASSWORD:-hunter2}", POSTGRES_DB]
      cache: {image: "redis:7", command: redis-server --requirepass open}
      search: {image: "elasticsearch:8", depends_on: [db]}
      app:
        build: .
        environment:
          DATABASE_URL: postgresql+psycopg://shop:hunter2@db/shop
          DB_TOKEN: ${TOKEN}
          DB_KEY:
          API_KEY: unrelated
    """


def test_services_have_the_names_and_credentials_of_the_compose_file_and_none_of_the_users(monkeypatch):
    for name in ("DB_PASSWORD", "POSTGRES_DB", "TOKEN", "DB_KEY"):
        monkeypatch.setenv(name, "the-users-own")
    recipe = recipe_of({**PYTHON, "compose.yaml": COMPOSE, ".env": "DB_PASSWORD=the-users-own"}, untracked={".env"})
    assert recipe.services == {
        "postgresql": {"user": "shop", "password": "hunter2", "host": "db", "version": "16"},
        "redis": {"password": "open", "host": "cache"},
    }
    assert recipe.env == {"DATABASE_URL": "postgresql+psycopg://shop:hunter2@db/shop"}
    database, search, variables = recipe.notes
    assert "its database from the environment" in database
    assert all(word in search for word in ('"search"', "unsupported", "start"))
    assert "DB_TOKEN, DB_KEY" in variables
    committed = recipe_of({**PYTHON, "compose.yaml": COMPOSE, ".env": "DB_PASSWORD='shared'"})
    assert committed.services["postgresql"]["password"] == "shared"
    with_no_client = recipe_of({**PYTHON, "compose.yaml": COMPOSE.partition("app:")[0]})
    assert with_no_client.services["postgresql"]["port"] == 5433


DATABASE = "services: {db: {image: postgres, ports: ['65432:5432'], environment: {POSTGRES_PASSWORD: '${P}'}}}"


@pytest.mark.parametrize(
    ("dotenv", "password"),
    [
        ("P=a#b # Why.", "a#b"),
        (" P = 'a$b'", "a$b"),
        ("A=a\nP=${A}b", "ab"),
        ("P=${THE_USERS}", None),
        ("A0=a\n" + "".join(f"A{n + 1}=$A{n}$A{n}\n" for n in range(60)) + "P=$A60", None),
    ],
    ids=range(5),
)
def test_a_service_is_kept_without_the_settings_that_it_cannot_have(dotenv, password):
    recipe = recipe_of({"compose.yaml": DATABASE, ".env": dotenv})
    assert recipe.services == {"postgresql": {"host": "db"} | ({"password": password} if password else {})}
    assert "Left out services.postgresql.port" in recipe.notes[-1]


def test_a_file_that_is_named_without_end_is_not_read_without_end():
    files = {"compose.yaml": f"services: {{db: {{image: redis, env_file: [{'e,' * 5000}]}}}}", "e": b"#" * 2**21}
    assert recipe_of(files).notes[-1].startswith("Skipped e: 32 MiB")


def test_a_test_job_gives_services_and_packages_and_other_jobs_give_none():
    files = {
        **PYTHON,
        WORKFLOW: """
            jobs:
              docs: {steps: [{run: sudo apt-get install pandoc && make check}]}
              test:
                services:
                  postgres: {image: postgres, env: {POSTGRES_PASSWORD: pw}}
                env: {DB_HOST: localhost, DB_KEY: "${{ secrets.KEY }}", LANG: en_US.UTF-8}
                steps:
                  - {if: "runner.os == 'macOS'", run: apt install never}
                  - run: |
                      sudo apt-get install -y -t stable gettext gcc-13 \\
                        libyaml-dev > /dev/null
                      pytest
            """,
    }
    fields = fields_of(files)
    assert fields["packages"] == ["gettext", "libyaml-dev", "locales-all"]
    assert fields["services"] == {"postgresql": {"password": "pw", "host": "postgres"}}
    assert fields["env"] == {"DB_HOST": "localhost", "LANG": "en_US.UTF-8"}


def test_gitlab_and_devcontainer_files_are_read():
    fields = fields_of(
        {
            **PYTHON,
            ".gitlab-ci.yml": "image: python:3.13\ntest: {services: [redis:7], script: [pytest tests]}",
            ".devcontainer/devcontainer.json": '{"containerEnv": {"MODE": "dev", "KEY": "${localEnv:KEY}"}}',
            ".devcontainer/Dockerfile": "FROM debian\nRUN apt-get update && apt-get install -y graphviz",
        }
    )
    assert [fields[key] for key in ("toolchains", "services", "packages", "env", "verify")] == [
        {"python": "3.13"},
        {"redis": {"host": "redis"}},
        ["graphviz"],
        {"MODE": "dev"},
        f"{PYTEST} tests",
    ]


def test_setup_depends_on_included_requirements_and_on_the_sources_of_extensions():
    files = {"setup.py": "ext_modules=[]", "a.c": "", "requirements.txt": "-r req/base.txt", "req/base.txt": "psycopg2"}
    fields = fields_of(files | TESTS)
    assert fields["setup_inputs"] == ["setup.py", "requirements.txt", "req/base.txt", "*.c"]
    assert (fields["packages"], fields["protect_existing"]) == (["libpq-dev"], ["tests/**"])
    files["setup.py"] = "setup(install_requires=read('requirements.txt'), extras_require={'test': ['pytest']})"
    assert fields_of(files | TESTS)["setup_inputs"] == ["setup.py", "requirements.txt", "req/base.txt"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("compose.yaml", "services: [unclosed"),
        ("compose.yaml", "- a list"),
        ("compose.yaml", "a: " + "[" * 50_000),
        (WORKFLOW, b"\x00\xff\xfe"),
        (".devcontainer.json", "{"),
        ("package.json", '{"scripts": '),
        ("tox.ini", "no section"),
        ("mise.toml", "a = " + "[" * 50_000),
        ("setup.cfg", "#" * (MAX_FILE_BYTES + 1)),
        ("mise.toml", "a." * 400_000 + "a = 1"),
        ("mise.toml", "a = 0x" + "f" * 9000),
        ("tox.ini", "[a]\n" + "b\n" * 400_000),
        ("tox.ini", "[a]\nb" + " " * 400_000 + "c"),
        ("go.mod", "\n" * 400_000),
    ],
    ids=range(14),
)
def test_a_malformed_file_is_skipped_with_a_note(path, content):
    recipe = recipe_of({**PYTHON, path: content})
    assert recipe.verify[0] == PYTEST
    assert [note.partition(":")[0] for note in recipe.notes] == [f"Skipped {path}"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_give_the_same_recipe(encoding):
    files = COMMANDS["tox"][0] | {"compose.yaml": COMPOSE, ".nvmrc": "v22\n", "pyproject.toml": PACKAGE}
    saved = {path: dedent(text).replace("\n", "\r\n").encode(encoding) for path, text in files.items()}
    assert recipe_of(saved) == recipe_of(files)


def test_text_from_a_project_cannot_add_a_field():
    escape = "x\nsetup_env: {SECRET: }\u2028network: public\x85#"
    services = {escape: {"image": escape}, "db": {"image": "postgres", "environment": {"POSTGRES_USER": escape}}}
    recipe = recipe_of({**PYTHON, "compose.yaml": json.dumps({"services": services})})
    assert recipe.fields().keys() == {"services", "setup", "setup_inputs", "verify", "protect_existing"}
    assert recipe.services == {"postgresql": {"host": "db"}}
    assert [note[:28] for note in recipe.notes] == ["compose.yaml has the service", "Left out services.postgresql"]


def test_values_of_the_wrong_shape_never_crash():
    chance = random.Random(0)
    keys = "jobs test steps run services db image env environment ports scripts strategy matrix include features build"
    keys += " extends script docker env_file engines node workspaces postCreateCommand with uses args"

    def value(depth):
        kind = chance.random() if depth else 0
        if kind < 0.15:
            return chance.choice([None, 3, True, "", "postgres", "pytest '", "${{ matrix.x }}"])
        if kind < 0.3:
            return [value(depth - 1), value(depth - 1)]
        return {key: value(depth - 1) for key in chance.sample(keys.split(), 4)}

    names = (WORKFLOW, "compose.yaml", "package.json", ".devcontainer.json", ".gitlab-ci.yml", ".circleci/config.yml")
    for _ in range(40):
        inner = {"test": value(2), "db": value(2)}
        document = json.dumps({"jobs": inner, "services": inner, **{key: value(1) for key in keys.split()[5:]}})
        assert PYTEST in recipe_of(PYTHON | dict.fromkeys(names, document)).verify[0]
