"""Gathers what a project declares about its environment, whatever its language."""

from dataclasses import dataclass, replace

from landlordd.client.project.ci import CiJob, jobs_that_test
from landlordd.client.project.devcontainer import Devcontainer, devcontainer_of
from landlordd.client.project.files import ProjectFiles
from landlordd.client.project.recipe import Pin
from landlordd.client.project.scripts import Words
from landlordd.client.project.versions import numbers, pinned, version_of


@dataclass(frozen=True)
class Declarations:
    """These are a project's pins, development container and test jobs. They come before its marker files."""

    pins: dict[str, Pin]
    devcontainer: Devcontainer
    jobs: list[CiJob]
    notes: list[str]

    @classmethod
    def of(cls, files: ProjectFiles) -> "Declarations":
        (pins, notes), devcontainer = pinned(files), devcontainer_of(files)
        for toolchain, written in devcontainer.versions:
            if version := version_of(toolchain, written):
                pins.setdefault(toolchain, Pin(version, devcontainer.file))
        return cls(pins, devcontainer, jobs_that_test(files), notes)

    def within(self, files: ProjectFiles) -> "Declarations":
        """Add the pins of a subfolder, which override those above it."""
        pins, notes = pinned(files)
        return replace(self, pins=self.pins | pins, notes=notes)

    def tested_versions(self, toolchain: str) -> list[Pin]:
        """Return the numbered releases that CI tests with, oldest first."""
        found = {
            Pin(version, job.file)
            for job in self.jobs
            for name, written in job.versions
            if name == toolchain and (version := version_of(name, written)) and numbers(version)
        }
        return sorted(found, key=lambda pin: (numbers(pin.version), pin))

    def commands_of(self, *programs: str) -> list[Words]:
        """Return the commands of the first test job that runs one of these programs."""
        each_job = (job.commands for job in self.jobs)
        return next((commands for commands in each_job if any(set(programs) & {*each} for each in commands)), [])
