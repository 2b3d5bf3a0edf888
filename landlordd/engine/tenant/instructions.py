"""Gives each agent the instructions of its user and its project.

A project's instructions come from the files that the user uploaded, even in a follow-up. So nothing that a model
wrote can instruct a later agent, such as its own reviewer.
"""

import asyncio
import posixpath
import re
from dataclasses import dataclass
from functools import partial

from landlordd.agent.project import ProjectInstructions, read_project
from landlordd.agent.prompts import instructions as prompts
from landlordd.agent.prompts.briefing import joined
from landlordd.agent.prompts.opening import EXTRA_FILES
from landlordd.agent.tools.tool import ToolCall
from landlordd.engine.containers.environment import ExtraFiles
from landlordd.engine.tenant.roster import Roster
from landlordd.sandbox.protocol import WORKSPACE
from landlordd.spec.event_types import JobWarning
from landlordd.spec.instructions import MAX_WARNINGS
from landlordd.spec.origin import History
from landlordd.spec.paths import MAX_DEPTH, folders_of
from landlordd.spec.text import one_line
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Snapshots

_WORD = re.compile(r"[^\s'\"`;|&<>()=:,]+")
_COMMAND_CHARS = 4000
_COPIES = "skills"


@dataclass
class Instructions:
    """These are the instructions of one attempt. Those of a folder are told once the agent has worked there."""

    state: JobState
    roster: Roster
    record: TenantRecord
    project: ProjectInstructions
    history: History | None
    skills: list[tuple[str, str, str]]
    extra_files: ExtraFiles
    """These are copies of the skills that a model has changed, as they were before."""

    def for_system_prompt(self, *, is_author: bool, has_shell: bool) -> str:
        """A new conversation begins with the instructions of every folder so far, so those count as told."""
        project, own, entered = self.project, self.state.submission.user_instructions, self.record.folders_entered
        return joined(
            prompts.of_project(project.top, [folder for folder in project.nested if folder not in entered]),
            *self._tell_from(0),
            prompts.skills(self.skills),
            prompts.of_user(own.text if own else None, self.state.job.instructions),
            prompts.history(self.history, with_messages=not is_author, has_shell=has_shell),
        )

    def notice(self, call: ToolCall) -> None:
        """Note the folders that a call to one of the container's tools names."""
        for path in _paths_in(call) if self.project.nested else ():
            names = posixpath.normpath(posixpath.join(WORKSPACE, path)).removeprefix(f"{WORKSPACE}/").split("/")
            for folder in ("/".join(names[:depth]) for depth in range(1, min(len(names), MAX_DEPTH) + 1)):
                if folder in self.project.nested and folder not in self.record.folders_entered:
                    self.roster.update(self.record, folders_entered=[*self.record.folders_entered, folder])

    @property
    def has_news(self) -> bool:
        return self.record.folders_told < len(self.record.folders_entered)

    def take_news(self) -> list[str]:
        return self._tell_from(self.record.folders_told)

    def _tell_from(self, first: int) -> list[str]:
        entered, nested = self.record.folders_entered, self.project.nested
        if self.has_news:
            self.roster.update(self.record, folders_told=len(entered))
        return [prompts.of_folder(folder, nested[folder]) for folder in entered[first:] if folder in nested]


def _paths_in(call: ToolCall) -> list[str]:
    """Any word of a command may be a path, and it counts from the last `cd`."""
    given = {key: value[:_COMMAND_CHARS] for key, value in call.input.items() if isinstance(value, str)}
    folder = given.get("cwd") or given.get("workdir") or "."
    paths = [folder, *(given[key] for key in ("path", "file_path", "glob") if key in given)]
    words = _WORD.findall(given.get("command", ""))
    for before, word in zip(["", *words], words, strict=False):
        paths.append(posixpath.normpath(posixpath.join(folder, word)))
        folder = paths[-1] if before == "cd" else folder
    return paths


class JobInstructions:
    """This reads a job's project instructions once in each run, when the first agent needs them."""

    def __init__(self, journal: Journal, snapshots: Snapshots) -> None:
        self._journal = journal
        self._snapshots = snapshots
        self._project: ProjectInstructions | None = None
        self._reading = asyncio.Lock()

    async def for_attempt(self, roster: Roster, record: TenantRecord, start: str) -> Instructions:
        snapshots, state = self._snapshots, self._journal.state
        async with self._reading:
            project = self._project = self._project or await self._read()
        changes = await snapshots.changed(snapshots.origin, record.start or start) if project.skills else []
        changed = {place for change in changes for place in (change.path, *folders_of(change.path))}
        tampered = [
            skill for skill in project.skills if not changed.isdisjoint({skill.path, posixpath.dirname(skill.path)})
        ]
        copies = {
            f"{_COPIES}/{item.path}": partial(snapshots.read, item.oid) for each in tampered for item in each.files
        }
        skills = [
            (
                skill.name,
                skill.description,
                f"{EXTRA_FILES}/{_COPIES}/{skill.path}" if skill in tampered else skill.path,
            )
            for skill in project.skills
        ]
        return Instructions(state, roster, record, project, snapshots.history, skills, copies)

    async def _read(self) -> ProjectInstructions:
        journal, snapshots, own = self._journal, self._snapshots, self._journal.state.submission.user_instructions
        project = ProjectInstructions()
        if journal.state.job.project_instructions and snapshots.origin != snapshots.empty:
            project = await snapshots.browse(snapshots.origin, read_project)
        warnings = [*(own.warnings if own else ()), *project.warnings]
        if len(warnings) > MAX_WARNINGS:
            warnings[MAX_WARNINGS:] = [f"the instructions have {len(warnings) - MAX_WARNINGS:,} more faults"]
        given = journal.warnings() if warnings else []
        for text in (one_line(warning, 1000) for warning in warnings):
            if text not in given:
                journal.emit(JobWarning(text=text))
        return project
