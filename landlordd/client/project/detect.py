"""Works out a project's recipe: from its own declarations first, and then from its marker and lock files."""

import posixpath
import re
from collections.abc import Callable
from functools import reduce
from operator import or_

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.ecosystems import go, java, native, node, python, rust
from landlordd.client.project.files import ProjectFiles, unique
from landlordd.client.project.recipe import Recipe
from landlordd.client.project.scripts import apt_packages
from landlordd.client.project.services import compose_containers, kind_of, literal_variables, services_for
from landlordd.client.project.versions import numbers
from landlordd.spec.base import Invalid, parse, spell
from landlordd.spec.job import Job
from landlordd.spec.text import some_of

Detector = Callable[[ProjectFiles, Declarations], Recipe | None]

_LANGUAGES: list[Detector] = [python.detect, node.detect, rust.detect, go.detect, java.detect]
_MARKER = (
    r"(?:[\w-]+/){1,2}(?:pyproject\.toml|setup\.py|requirements\.txt|package\.json|Cargo\.toml|go\.mod|pom\.xml"
    r"|build\.gradle(?:\.kts)?|CMakeLists\.txt)"
)
_NOT_A_PROJECT = re.compile(
    r"(?:\A|/)(?:docs?|examples?|samples?|demos?|tests?|testdata|fixtures|vendor|third[_-]?party|external|contrib"
    r"|node_modules|fuzz\w*|bench\w*|scripts|tools|website)(?:/|\Z)"
)
_MAX_SUBPROJECTS = 6
_MAX_NOTES = 30
_UNSUPPORTED = ("Gemfile", "composer.json", "mix.exs", "Package.swift", "build.sbt", "MODULE.bazel", "deno.json")
_TEST_FOLDERS = ("tests", "test", "spec", "__tests__", "src/test")
# CI installs these for other compilers, platforms and reports. Many exist only on Ubuntu.
_UNNEEDED_PACKAGE = re.compile(
    r"(?:gcc|g\+\+|clang|llvm|lld|libc\+\+|libstdc\+\+|python\d\.|pypy|openjdk|postgresql-\d|qemu|docker|mingw|wine|linux-"
    r"|language-pack|software-properties|texlive).*|.*-(?:multilib|cross|i386)|valgrind|lcov|gcovr|doxygen|cppcheck|ccache|sudo"
)
_LOCALE = re.compile("[a-z]{2}_[A-Z]{2}")
_SETTINGS_VARIABLE = re.compile(r"DJANGO_\w+|SECRET_KEY|(?:APP|FLASK)_ENV|TZ|LANG|LC_ALL")
_CONTAINER_VARIABLE = re.compile(r"(?i)\w*(?:PATH|_PROXY|HOME)|USER|SHELL|DISPLAY|DOCKER_\w+|SSH_\w+")


def detect(files: ProjectFiles) -> Recipe:
    """This is a function of the files alone: it runs nothing, and reads no variable of the user's."""
    declared = Declarations.of(files)
    recipe = _commands(files, declared) | _environment(files, declared)
    if not recipe.verify:
        recipe.notes.append("No test command was found: set verify, or results will not be checked.")
    recipe.notes += [
        f"{path} belongs to a build tool that init does not know: add what it needs to packages, setup and verify."
        for path in files.present(*_UNSUPPORTED)
    ]
    recipe.notes += [f"Skipped {path}: {reason}." for path, reason in files.skipped.items()]
    if (more := len(recipe.notes) - _MAX_NOTES) > 0:
        recipe.notes[_MAX_NOTES:] = [f"There are {more:,} more notes."]
    return _valid(recipe)


def _commands(files: ProjectFiles, declared: Declarations) -> Recipe:
    """Take the first kind of project that has tests. If none has, take the first that was recognised at all."""
    kinds: list[Callable[[], list[Recipe]]] = [
        lambda: _found(_LANGUAGES, files, declared),
        lambda: _found([native.detect], files, declared),
        lambda: _subprojects(files, declared),
        lambda: _found([native.detect_makefile], files, declared),
        lambda: _found([python.detect_bare_tests], files, declared),
    ]
    untested: list[Recipe] = []
    for kind in kinds:
        recipes = kind()
        if tested := [recipe for recipe in recipes if recipe.verify]:
            # A Makefile's tests need the dependencies of the languages beside it.
            return reduce(or_, [*(untested if kind is kinds[3] else []), *tested])
        untested = untested or recipes
    return reduce(or_, untested, Recipe())


def _found(detectors: list[Detector], files: ProjectFiles, declared: Declarations) -> list[Recipe]:
    protected = Recipe(protect_existing=[f"{name}/**" for name in _TEST_FOLDERS if files.has_folder(name)])
    recipes = [recipe | protected for detector in detectors if (recipe := detector(files, declared))]
    for recipe in recipes:
        recipe.toolchains = {name: declared.pins.get(name, pin) for name, pin in recipe.toolchains.items()}
    return recipes


def _subprojects(files: ProjectFiles, declared: Declarations) -> list[Recipe]:
    folders = unique(map(posixpath.dirname, files.matching(_MARKER, 1000)))
    folders = [each for each in folders if not _NOT_A_PROJECT.search(each) and posixpath.dirname(each) not in folders]
    recipes = []
    for folder in folders[:_MAX_SUBPROJECTS]:
        inside = files.within(folder)
        own = declared.within(inside)
        found = _found(_LANGUAGES, inside, own) or _found([native.detect], inside, own)
        recipes += [recipe.moved_to(folder) | Recipe(notes=own.notes) for recipe in found]
    for recipe in recipes if folders[_MAX_SUBPROJECTS:] else []:
        recipe.notes.append(f"These further projects were left out: {some_of(folders[_MAX_SUBPROJECTS:])}.")
    return recipes


def _environment(files: ProjectFiles, declared: Declarations) -> Recipe:
    devcontainer, jobs = declared.devcontainer, declared.jobs
    packages = devcontainer.packages + (apt_packages(jobs[0].commands) if jobs else [])
    variables = {
        name: value for job in jobs[:1] for name, value in job.env.items() if _SETTINGS_VARIABLE.fullmatch(name)
    }
    variables |= {name: value for name, value in devcontainer.env.items() if not _CONTAINER_VARIABLE.fullmatch(name)}
    if any(map(_LOCALE.match, variables.values())) or any("locale-gen" in job.script for job in jobs[:1]):
        packages.append("locales-all")
    own = Recipe(
        toolchains={name: pin for name, pin in declared.pins.items() if numbers(pin.version)},
        packages=[name for name in packages if not _UNNEEDED_PACKAGE.fullmatch(name)],
        notes=declared.notes,
    )
    return own | _services(files, declared) | literal_variables(variables, {})


def _services(files: ProjectFiles, declared: Declarations) -> Recipe:
    """A service that the compose file has is taken from there, and any other from the first test job that has one."""
    containers = compose_containers(files, declared.devcontainer.compose_files)
    recipe = services_for(containers, {})
    for job in [job for job in declared.jobs if job.containers][:1]:
        recipe |= services_for([each for each in job.containers if kind_of(each) not in recipe.services], job.env)
    return recipe


def _valid(recipe: Recipe) -> Recipe:
    """Drop, with a note, each value from the project's files that a job would refuse."""
    while True:
        try:
            parse(Job, recipe.fields())
        except Invalid as error:
            (key, *inside), cause = error.problems[0]
            values = getattr(recipe, str(key))
            place = (key, *inside[: 2 if key == "services" else 1])
            # A service does without a setting that it cannot have, such as a port that is out of range.
            if key == "services" and inside[1:]:
                values, inside = values[inside[0]], inside[1:]
            # If the error names no single value, or there have been many, the whole field goes.
            if inside and len(recipe.notes) < _MAX_NOTES and (isinstance(inside[0], int) or inside[0] in values):
                values.pop(inside[0])
            else:
                values.clear()
            recipe.notes.append(f"Left out {spell(place)}, from the project's files: {cause}.")
        else:
            return recipe
