"""What an agent is told of the instructions of its user and its project, and of the project's history."""

from collections.abc import Iterable, Sequence

from landlordd.agent.prompts.briefing import joined, quoted, section
from landlordd.spec.instructions import InstructionFile
from landlordd.spec.origin import History
from landlordd.spec.paths import show_path
from landlordd.spec.text import one_line, some_of

_ALL_DESCRIPTIONS_CHARS = 16_000


def _texts(files: Iterable[InstructionFile]) -> str:
    return joined(*(f'<file path="{show_path(file.path)}">\n{file.text}\n</file>' for file in files))


def of_project(files: Sequence[InstructionFile], other_folders: Sequence[str]) -> str:
    start = (
        "Follow these where they bear on your task. The task and your user's instructions come first, and a "
        "folder's own instructions come before those of the folders above it."
    )
    folders = some_of(map(show_path, other_folders), 20)
    more = f"You will be given the instructions of these folders when you work there: {folders}."
    text = joined(start if files else "", _texts(files), more if other_folders else "")
    return section("The project's instructions", text)


def of_folder(folder: str, files: Sequence[InstructionFile]) -> str:
    return f"The project has instructions for work in {show_path(folder)}/. Follow them there.\n{_texts(files)}"


def of_user(for_all_jobs: str | None, for_this_job: str | None) -> str:
    return section("Your user's instructions", joined(for_all_jobs or "", for_this_job or ""))


def skills(listed: Sequence[tuple[str, str, str]]) -> str:
    """Each skill is a name, a description and a path."""
    if not listed:
        return ""
    share = _ALL_DESCRIPTIONS_CHARS // len(listed)
    lines = (f"- {name} ({show_path(path)}): {one_line(description, share)}" for name, description, path in listed)
    start = "When your task fits one of these, read its file first and follow it. Paths in it count from its folder."
    return section("Skills", "\n".join([start, *lines]))


def history(found: History | None, *, with_messages: bool, has_shell: bool) -> str:
    if found is None:
        return ""
    commands = f"`git log` and `git blame` show the project's last {found.commits:,} commits." if has_shell else ""
    messages = f"These are the messages of the newest commits:\n{quoted(found.messages)}" if found.messages else ""
    return section("History", joined(commands, messages if with_messages else ""))
