"""Python projects, with pip, uv, Poetry, PDM or Pipenv."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.ecosystems.python_tests import is_configured_for_pytest, is_literal, runner_of
from landlordd.client.project.ecosystems.tox import Tox, tox_of
from landlordd.client.project.files import ProjectFiles, Table, table_at, text_at, texts_at, unique, value_at
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.client.project.scripts import Words, commands_in, make_rules, values_of
from landlordd.client.project.versions import numbers, satisfies
from landlordd.spec.environment import LATEST

IMAGE_PYTHON = "3.11"

_RELEASES = ("3.13", "3.12", "3.14", "3.10", "3.9", "3.8", "3.15")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_REQUIREMENTS = r"(?:(?:tests?|ci)/)?(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt"
_TEST_NAMES = ("test", "tests", "testing")
_DEVELOPMENT_NAMES = ("dev", "develop", "development", "local")
_TOX_VARIABLES = ("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "TZ")
_PIP = ["python", "-m", "pip", "install"]
_SYSTEM_PACKAGES = {
    r"psycopg(?:2(?!-binary)|(?![\w-]|\[[^\]]*binary))": ["libpq-dev"],
    "mysqlclient": ["default-libmysqlclient-dev"],
    "python-ldap": ["libldap2-dev", "libsasl2-dev"],
    "python-magic": ["libmagic1"],
    "pycairo": ["libcairo2-dev"],
}
_PLUGINS = {"--cov": "pytest-cov", "--timeout": "pytest-timeout", "--numprocesses": "pytest-xdist"}


@dataclass
class _Project:
    """This holds what the installers below need to know about a project."""

    files: ProjectFiles
    pyproject: Table
    tox: Tox
    commands: list[Words]
    """These are the commands of its test job and of its development container."""
    needs_pytest: bool

    @property
    def extras(self) -> dict[str, str]:
        """Give the text of each extra's requirements."""
        found = {
            **table_at(self.pyproject, "project", "optional-dependencies"),
            **table_at(self.pyproject, "tool", "poetry", "extras"),
            **table_at(self.files.ini("setup.cfg"), "options.extras_require"),
        }
        # setup.py is a program, so only the names that it spells out can be known.
        script = self.files.text("setup.py")
        names = re.findall(r"""["'](\w+)["']\]?\s*[:=]""", script) if re.search("(?i)extras", script) else []
        return dict.fromkeys(names, script) | {name: str(value) for name, value in found.items()}

    @property
    def groups(self) -> dict[str, str]:
        return {name: str(value) for name, value in table_at(self.pyproject, "dependency-groups").items()}

    def for_tests(self) -> tuple[list[str], list[str]]:
        """Return the extras and the groups that the tests need: the declared ones, or else those with usual names."""
        extras, groups = self.extras, self.groups
        in_brackets = [found[1] for words in self.commands for word in words if (found := re.match(r"\.\[(.*)]", word))]
        named = [*self.tox.extras, *self.option("--extra", "-E", "--extras"), *",".join(in_brackets).split(",")]
        wanted_extras = [name for name in unique([*map(str.strip, named), *_TEST_NAMES]) if name in extras]
        named = [*self.tox.groups, *self.option("--group")]
        wanted_groups = [name for name in unique([*named, *_TEST_NAMES]) if name in groups]
        if not (wanted_extras or wanted_groups or "pytest" in "".join(self.tox.deps)):
            wanted_groups = [name for name in _DEVELOPMENT_NAMES if name in groups][:1]
            wanted_extras = [] if wanted_groups else [name for name in _DEVELOPMENT_NAMES if name in extras][:1]
        return wanted_extras, wanted_groups

    def option(self, *names: str) -> list[str]:
        return [value for words in self.commands for value in values_of(words, *names)]

    def has_flag(self, flag: str) -> bool:
        return any(flag in words for words in self.commands)


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    pyproject = files.toml("pyproject.toml")
    is_project = pyproject.keys() & {"project", "build-system", "dependency-groups"} or is_configured_for_pytest(files)
    markers = files.present("setup.py", "uv.lock", "poetry.lock", "Pipfile", "tox.ini", "manage.py")
    has_tool = (
        table_at(pyproject, "tool").keys() & {"poetry", "uv"} or files.from_top("pyproject.toml") in files.skipped
    )
    return _recipe(files, declared) if is_project or markers or has_tool or files.matching(_REQUIREMENTS, 1) else None


def detect_bare_tests(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    """Recognise Python files with tests and no manifest."""
    return _recipe(files, declared) if runner_of(files, []) else None


def _recipe(files: ProjectFiles, declared: Declarations) -> Recipe:
    pyproject = files.toml("pyproject.toml")
    pin = declared.pins.get("python") or _version(files, pyproject, declared)
    tox = tox_of(files, ".".join((pin.version if pin else IMAGE_PYTHON).split(".")[:2]))
    in_ci = declared.commands_of("pytest", "tox", "unittest", "pip", "uv", "poetry")
    runner = runner_of(files, [*tox.commands, *in_ci, *commands_in(make_rules(files).get("test", ""))])
    commands = [*in_ci, *tox.commands, *declared.devcontainer.commands]
    project = _Project(files, pyproject, tox, commands, needs_pytest="pytest" in runner)
    installer = next((install for marks, install in _INSTALLERS if marks(project)), _pip)
    recipe, prefix = installer(project)
    recipe.toolchains = ({"python": pin} if pin else {}) | recipe.toolchains
    recipe.verify = [shlex.join([*prefix, "python", *runner])] if runner else []
    recipe.setup_inputs = unique([*_manifests(files), *recipe.setup_inputs])
    recipe.env = {name: value for name, value in tox.env.items() if name in _TOX_VARIABLES and is_literal(value)}
    return recipe | _native_parts(files, recipe.setup_inputs)


def _manifests(files: ProjectFiles) -> list[str]:
    """Add the requirement files that a manifest names, since it may take its dependencies from them."""
    manifests = files.present(*_MANIFESTS)
    source = "\n".join(map(files.text, manifests))
    named = [path for path in files.matching(_REQUIREMENTS) if posixpath.basename(path) in source]
    return [*manifests, *_with_included(files, named)]


def _version(files: ProjectFiles, pyproject: Table, declared: Declarations) -> Pin | None:
    """Return None where the image's own Python will do, since that needs no download."""
    tested = [pin for pin in declared.tested_versions("python") if len(numbers(pin.version)) > 1]
    in_script = re.findall(r"""python_requires\s*=\s*["']([^"']+)""", files.text("setup.py"))
    ranges = {
        "pyproject.toml": text_at(pyproject, "project", "requires-python")
        or text_at(pyproject, "tool", "poetry", "dependencies", "python"),
        "setup.cfg": text_at(files.ini("setup.cfg"), "options", "python_requires"),
        "setup.py": "".join(in_script[:1]),
        "Pipfile": text_at(files.toml("Pipfile"), "requires", "python_version"),
    }
    path, wanted = next(((path, wanted) for path, wanted in ranges.items() if wanted), ("", ""))
    usual = [Pin(version, files.from_top(path)) for version in (IMAGE_PYTHON, *_RELEASES)]
    by_preference = [pin for each in usual for pin in tested if numbers(pin.version)[:2] == numbers(each.version)]
    pin = next((pin for pin in [*by_preference, *usual] if satisfies(pin.version, wanted)), None)
    # The image's Python is an early patch, which a range such as >=3.11.4 can rule out.
    return None if pin and pin.version == IMAGE_PYTHON and satisfies(f"{IMAGE_PYTHON}.2", wanted) else pin


def _native_parts(files: ProjectFiles, manifests: list[str]) -> Recipe:
    """Add the libraries that dependencies link to, and the sources of extension modules, which setup compiles."""
    source = "\n".join(files.text(path) for path in manifests if not path.endswith(".lock")).lower()
    source = re.sub("#.*", "", source)
    wanted = (names for pattern, names in _SYSTEM_PACKAGES.items() if re.search(rf"(?<![\w-])(?:{pattern})", source))
    recipe = Recipe(packages=unique(name for names in wanted for name in names))
    if re.search(r"maturin|setuptools[-_]rust", source):
        recipe.toolchains["rust"] = Pin(LATEST)
        recipe.setup_inputs += ["Cargo.toml", "Cargo.lock", "*.rs"]
    if re.search(r"ext[_-]modules|cythonize|cffi_modules|scikit[-_]build|mesonpy", source):
        suffixes = [each for each in (".c", ".h", ".cc", ".cpp", ".hpp", ".pyx", ".pxd") if files.has_suffix(each)]
        recipe.setup_inputs += [f"*{suffix}" for suffix in suffixes]
    return recipe


def _flags(flag: str, names: list[str]) -> Words:
    return [word for name in names for word in (flag, name)]


def _uv(project: _Project) -> tuple[Recipe, Words]:
    files, settings = project.files, table_at(project.pyproject, "tool", "uv")
    extras, groups = project.for_tests()
    defaults = texts_at(settings, "default-groups") or ["dev"]
    sync = ["uv", "sync", *(["--frozen"] if "uv.lock" in files else [])]
    sync += ["--all-packages"] if "workspace" in settings else []
    sync += ["--all-extras"] if project.has_flag("--all-extras") else _flags("--extra", extras)
    sync += ["--all-groups"] if project.has_flag("--all-groups") else []
    sync += _flags("--group", [name for name in groups if name not in defaults])
    selected = [*(project.groups.get(name, "") for name in groups + defaults), *map(project.extras.get, extras)]
    is_missing = project.needs_pytest and not re.search("pytest|include-group", f"{selected}{settings}")
    recipe = Recipe(
        found=["Python with uv"],
        toolchains={"uv": Pin(LATEST)},
        setup=[shlex.join(sync), *(["uv pip install pytest"] if is_missing else [])],
        setup_inputs=files.present("uv.lock", "uv.toml"),
    )
    return recipe, ["uv", "run", "--no-sync"]


def _poetry(project: _Project) -> tuple[Recipe, Words]:
    groups = table_at(project.pyproject, "tool", "poetry", "group")
    optional = [name for name in groups if value_at(groups, name, "optional") and name in (*_TEST_NAMES, "dev")]
    install = ["poetry", "install", *_flags("--with", optional)]
    install += ["--all-extras"] if project.has_flag("--all-extras") else _flags("--extras", project.for_tests()[0])
    install += ["--no-root"] if project.has_flag("--no-root") else []
    return _installed_by("Poetry", install, project.files.present("poetry.lock", "poetry.toml"))


def _pdm(project: _Project) -> tuple[Recipe, Words]:
    return _installed_by("PDM", ["pdm", "sync", "--dev"], ["pdm.lock"])


def _pipenv(project: _Project) -> tuple[Recipe, Words]:
    locks = project.files.present("Pipfile.lock")
    return _installed_by("Pipenv", ["pipenv", "sync" if locks else "install", "--dev"], ["Pipfile", *locks])


def _installed_by(tool: str, install: Words, inputs: list[str]) -> tuple[Recipe, Words]:
    setup = [shlex.join([*_PIP, install[0]]), shlex.join(install)]
    return Recipe(found=[f"Python with {tool}"], setup=setup, setup_inputs=inputs), [install[0], "run"]


def _pip(project: _Project) -> tuple[Recipe, Words]:
    files, (extras, groups) = project.files, project.for_tests()
    wanted: Words = []
    if "setup.py" in files or project.pyproject.keys() & {"project", "build-system"}:
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    named = _named_requirements(project)
    paths = _requirement_files(project, is_package=bool(wanted), has_others=bool(extras or groups or named))
    wanted += [*_flags("--group", groups), *_flags("-r", paths), *named]
    if wanted and project.needs_pytest:
        settings = str(table_at(project.pyproject, "tool", "pytest")) + files.text("pytest.ini")
        plugins = [plugin for option, plugin in _PLUGINS.items() if option in settings]
        # pip would keep the image's old pytest. It takes no plain name beside files with hashes.
        is_hashed = any("--hash=" in files.text(path) for path in paths)
        wanted += [] if is_hashed else [name for name in ["pytest", *plugins] if name not in wanted]
    recipe = Recipe(found=["Python with pip"], setup_inputs=_with_included(files, paths))
    recipe.setup += [shlex.join([*_PIP, "--upgrade", "pip"])] if groups else []  # --group is new in pip 25.1.
    recipe.setup += [shlex.join([*_PIP, "--upgrade", *wanted])] if wanted else []
    if not wanted and project.needs_pytest:
        recipe.setup.append(f"(python -m pytest --version || {shlex.join([*_PIP, 'pytest'])})")
    return recipe, []


def _named_requirements(project: _Project) -> list[str]:
    """Return the test requirements that stand only in the settings of tox or Hatch, or in CI's commands."""
    hatch = table_at(project.pyproject, "tool", "hatch", "envs")
    environment: object = next((hatch[name] for name in ("hatch-test", *_TEST_NAMES, "default") if name in hatch), {})
    named = project.tox.deps or texts_at(environment, "dependencies") + texts_at(environment, "extra-dependencies")
    if not named:
        installs = (words for words in project.commands if {"pip", "pip3"} & set(words) and "install" in words)
        named = [word for words in installs for word in words if re.match(r"pytest[\w-]|hypothesis|mock\b", word)]
    return [each for each in named if re.fullmatch(r"[A-Za-z][\w.-]*(?:[\[ <>=!~;][^${}@]*)?", each) and each != "uv"]


def _requirement_files(project: _Project, *, is_package: bool, has_others: bool) -> list[str]:
    files = project.files
    in_tox = [option[1] for line in project.tox.deps if (option := re.fullmatch(r"-r\s*(\S+)", line))]
    if declared := files.present(*unique(in_tox or project.option("-r", "--requirement"))):
        return declared
    found = files.matching(_REQUIREMENTS)

    def named(*names: str) -> list[str]:
        return [path for path in found if set(re.split(r"[\W_]", path)) & set(names)][:1]

    for_tests = named(*_TEST_NAMES) or ([] if has_others else named(*_DEVELOPMENT_NAMES))
    main = files.present("requirements.txt", "requirements/base.txt")[:1]
    return [*([] if is_package and has_others else main), *for_tests]


def _with_included(files: ProjectFiles, paths: list[str]) -> list[str]:
    """Add the files that these include with -r or -c."""
    found = list(paths)
    for path in found:
        included = re.findall(r"^(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", files.text(path), re.MULTILINE)
        beside = (posixpath.normpath(posixpath.join(posixpath.dirname(path), each)) for each in included)
        found += [each for each in unique(beside) if each in files and each not in found]
    return found


_INSTALLERS: list[tuple[Callable[[_Project], object], Callable[[_Project], tuple[Recipe, Words]]]] = [
    (lambda project: "uv.lock" in project.files, _uv),
    (lambda project: "poetry.lock" in project.files, _poetry),
    (lambda project: "pdm.lock" in project.files, _pdm),
    (lambda project: "Pipfile" in project.files, _pipenv),
    (lambda project: "poetry" in table_at(project.pyproject, "tool"), _poetry),
    (lambda project: "uv" in table_at(project.pyproject, "tool"), _uv),
]
