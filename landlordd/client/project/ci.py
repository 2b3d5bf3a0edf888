"""Finds the jobs that run a project's tests on Linux, in GitHub's, Gitea's, GitLab's and CircleCI's files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from landlordd.client.project.files import (
    MAX_ENTRIES,
    ProjectFiles,
    Table,
    entries_at,
    list_at,
    table_at,
    text_at,
    texts_at,
    value_at,
)
from landlordd.client.project.scripts import Words, commands_in
from landlordd.client.project.services import DeclaredContainer, variables_in
from landlordd.client.project.versions import toolchain_of_image

_SETUP_ACTIONS = {
    "actions/setup-python": ("python", "python-version"),
    "astral-sh/setup-uv": ("python", "python-version"),
    "actions/setup-node": ("node", "node-version"),
    "actions/setup-go": ("go", "go-version"),
    "actions/setup-java": ("java", "java-version"),
    "actions-rs/toolchain": ("rust", "toolchain"),
    "actions-rust-lang/setup-rust-toolchain": ("rust", "toolchain"),
    "dtolnay/rust-toolchain": ("rust", "toolchain"),
}
_TEST_COMMAND = re.compile(
    r"\b(?:py\.?test|tox|nox|ctest|unittest|nextest|runtests|jest|vitest|mocha)\b"
    r"|\b(?:cargo|go|npm|pnpm|yarn|make|mvnw?|gradlew?|meson|hatch|just|manage\.py)\b.{0,200}\b(?:tests?|check|verify)\b"
)
_OTHER_PURPOSE = re.compile(
    "lint|style|format|docs|release|publish|deploy|fuzz|bench|nightly|downstream|cross|msrv|miri|sanit|codeql|wheel",
    re.IGNORECASE,
)
_OTHER_SYSTEM = re.compile("windows|macos", re.IGNORECASE)
_MATRIX_VALUE = re.compile(r"\$\{\{\s*(matrix|env)\.([\w-]+)\s*\}\}")
_EXPRESSION = re.compile(r"\$\{\{[^{}]*\}\}")
_MAX_FILES = 60


@dataclass
class CiJob:
    """This is one job of a CI system, in a form that is the same for all of them."""

    file: str
    name: str
    script: str
    env: dict[str, str] = field(default_factory=dict)
    containers: list[DeclaredContainer] = field(default_factory=list)
    versions: list[tuple[str, str]] = field(default_factory=list)
    """These are the toolchains that it asks for, each with one version."""

    @cached_property
    def commands(self) -> list[Words]:
        return list(commands_in(_EXPRESSION.sub("$EXPRESSION", self.script)))


def jobs_that_test(files: ProjectFiles) -> list[CiJob]:
    """Return the jobs that run tests. Those that are most likely the main ones come first."""
    workflows = files.matching(r"\.(?:github|gitea|forgejo)/workflows/[^/\0]+\.ya?ml", _MAX_FILES)
    jobs = [job for path in workflows for job in _github(path, files.yaml(path))]
    jobs += _gitlab(".gitlab-ci.yml", files.yaml(".gitlab-ci.yml"))
    jobs += _circleci(".circleci/config.yml", files.yaml(".circleci/config.yml"))
    testing = [job for job in jobs if _TEST_COMMAND.search(job.script) or "test" in job.name.lower()]
    main = [job for job in testing if not _OTHER_PURPOSE.search(f"{job.file} {job.name}")]
    return sorted(main, key=lambda job: (not _TEST_COMMAND.search(job.script), "test" not in job.name + job.file))


def _github(path: str, workflow: Table) -> Iterator[CiJob]:
    for name, job in entries_at(workflow, "jobs"):
        if _is_for_another_system(" ".join(texts_at(job, "runs-on"))):
            continue
        steps = list_at(job, "steps")[:MAX_ENTRIES]
        steps = [step for step in steps if not _is_for_another_system(text_at(step, "if"))]
        env = variables_in(value_at(workflow, "env")) | variables_in(value_at(job, "env"))
        versions = [each for step in steps for each in _versions_in(step, table_at(job, "strategy", "matrix"), env)]
        for step in steps:
            env |= variables_in(value_at(step, "env"))
        containers = [
            DeclaredContainer(
                path, host, text_at(each, "image") or text_at(each), variables_in(value_at(each, "env")), ports
            )
            for host, each in table_at(job, "services").items()
            for ports in [texts_at(each, "ports")]
        ]
        versions += toolchain_of_image(text_at(job, "container", "image") or text_at(job, "container"))
        yield CiJob(path, name, "\n".join(text_at(step, "run") for step in steps), env, containers, versions)


def _is_for_another_system(condition: str) -> bool:
    return bool(_OTHER_SYSTEM.search(condition)) and not re.search("!|ubuntu|linux", condition, re.IGNORECASE)


def _versions_in(step: object, matrix: Table, env: dict[str, str]) -> list[tuple[str, str]]:
    action, _, revision = text_at(step, "uses").partition("@")
    if action not in _SETUP_ACTIONS:
        return []
    toolchain, key = _SETUP_ACTIONS[action]
    # One action takes the toolchain's version as its own revision.
    written = text_at(step, "with", key) or (revision if action == "dtolnay/rust-toolchain" else "")
    return [(toolchain, version) for version in _choices(written, matrix, env)]


def _choices(written: str, matrix: Table, env: dict[str, str]) -> list[str]:
    """Return the values that an action's input takes over the whole matrix."""
    if not (found := _MATRIX_VALUE.fullmatch(written)):
        return written.split()
    if found[1] == "env":
        return texts_at(env, found[2])
    return texts_at(matrix, found[2]) + [text_at(row, found[2]) for row in list_at(matrix, "include")]


def _gitlab(path: str, pipeline: Table) -> Iterator[CiJob]:
    names = [name for name in pipeline if not name.startswith(".") and "script" in table_at(pipeline, name)]
    for name in names[:MAX_ENTRIES]:
        job = pipeline | table_at(pipeline, "default")
        for part in [*texts_at(pipeline, name, "extends")[:MAX_ENTRIES], name]:
            job |= table_at(pipeline, part)
        env = variables_in(pipeline.get("variables")) | variables_in(job.get("variables"))
        containers = [
            DeclaredContainer(path, text_at(each, "alias") or image.partition(":")[0].replace("/", "-"), image, env)
            for each in list_at(job, "services")
            if (image := text_at(each, "name") or text_at(each))
        ]
        script = "\n".join(texts_at(job, "before_script") + texts_at(job, "script"))
        versions = toolchain_of_image(text_at(job, "image", "name") or text_at(job, "image"))
        yield CiJob(path, name, script, env, containers, versions)


def _circleci(path: str, config: Table) -> Iterator[CiJob]:
    for name, job in entries_at(config, "jobs"):
        first, *others = list_at(job, "docker") or [{}]
        containers = [
            DeclaredContainer(path, "localhost", text_at(each, "image"), variables_in(value_at(each, "environment")))
            for each in others
        ]
        script = "\n".join(text_at(step, "run", "command") or text_at(step, "run") for step in list_at(job, "steps"))
        env = variables_in(value_at(first, "environment")) | variables_in(value_at(job, "environment"))
        yield CiJob(path, name, script, env, containers, toolchain_of_image(text_at(first, "image")))
