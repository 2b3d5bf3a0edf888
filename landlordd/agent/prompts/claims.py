"""What a tenant is told of its claims: the tools that make them, and why one was accepted or rejected."""

from collections.abc import Collection, Sequence

from landlordd.spec.contract import Checkpoint
from landlordd.spec.result import Check
from landlordd.spec.text import some_of

STRUCTURED_OUTPUT = "Hand in your output. Once it is accepted you are done."
FILES_LOST = "Your work dir was deleted on the host before you made this claim. Look at the files, then claim again."


def checkpoint_tool(checkpoint: Checkpoint) -> str:
    return checkpoint.description.strip() or f"Claim the checkpoint {checkpoint.name}."


def accepted(left_out: str = "", next_tool: str | None = None) -> str:
    return " ".join(filter(None, ["Accepted.", left_out, next_tool and f"Next is {next_tool}."]))


def rejected(why: str) -> str:
    return f"Rejected. {why}"


def not_next(name: str, next_tool: str, *, has_passed: bool) -> str:
    return f"{name} {'has already passed' if has_passed else 'is out of order'}. Next is {next_tool}."


def cannot_save(error: Exception) -> str:
    return f"Your files cannot be saved: {error}"


def files_left_out(paths: Sequence[str], *, has_setup: bool) -> str:
    why = "match .gitignore, or were made by setup," if has_setup else "match .gitignore"
    return f"These new files {why} and were left out: {some_of(paths, 20)}." if paths else ""


def check_failed(check: Check) -> str:
    return f"`{check.command}` failed in a fresh container that holds only the saved files:\n{check.output}"


def forbidden_changes(protected: Collection[str], outside: Collection[str], only: Sequence[str]) -> str:
    faults = []
    if protected:
        faults.append(f"These protected files were added, changed or deleted: {some_of(protected, 20)}.")
    if outside:
        faults.append(f"You may touch only {some_of(only)}, and these are outside it: {some_of(outside, 20)}.")
    return " ".join([*faults, "Put them back as they were (`git status` and `git checkout -- PATH` help)."])


def judge_objects(reason: object) -> str:
    return f"The judge does not accept this: {reason}"


def no_verdict(error: str | None) -> str:
    return f"The judge gave no verdict: {error}"
