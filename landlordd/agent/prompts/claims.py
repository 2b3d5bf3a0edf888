"""What a tenant is told of its claims: the tools that make them, and why one was accepted or rejected."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from landlordd.spec.contract import Checkpoint
from landlordd.spec.result import Check, Evidence
from landlordd.spec.text import some_of

STRUCTURED_OUTPUT = "Hand in your output. Once it is accepted you are done."
SUMMARY = (
    "For the user and those who build on your work, in a few plain sentences: what you did or found, what you assumed, "
    "what is unfinished, and what to look at. For a question, the whole answer."
)
FINISH = "Hand in your work or your answer. Any checks run now, and once it is accepted you are done."
GIVE_UP = "Stop, because the task cannot be done honestly. The user reads your reason and may answer it."
GIVE_UP_REASON = "What stands in the way, and what the user must decide or correct."
GIVE_UP_SUMMARY = "If you changed files: what you did. It is your summary if a corrected check accepts them."
GAVE_UP = "You have stopped. If your user answers, you will be told."
NEEDS_A_REASON = "Give your `reason` as text: it is all that the user will know."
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


def secrets_in_files(variables: Mapping[str, Iterable[str]]) -> str:
    """`variables` gives the names of the secrets that each file holds."""
    files = some_of((f"{path} ({', '.join(names)})" for path, names in variables.items()), 20)
    return (
        f"These files hold the value of a secret variable, and so cannot be delivered: {files}. "
        "Take the value out, and have the code read the variable from its environment when it runs."
    )


def objects(who: str, reason: object) -> str:
    return f"The {who} does not accept this: {reason}"


def no_verdict(who: str, error: str | None) -> str:
    return f"The {who} gave no verdict: {error}"


def setup_failed(failure: str) -> str:
    return f"The dependency files have changed, so setup ran again for this check, and {failure}"


def falls_short(require: str, evidence: Evidence, checks: Sequence[Check]) -> str:
    start = f"The user requires a result that is {require}"
    if evidence == "unchanged":
        return f"{start}, and no file has changed. Make the change, or give up and say why none is needed."
    if evidence == "unchecked":
        return f"{start}, and the job has no check. Hand in a plan that has one, or give up and ask for one."
    commands = some_of(f"`{check.command}`" for check in checks if check.passed)
    return (
        f"{start}, and nothing shows that the change is needed: {commands} also passes on the starting files plus "
        "the changes to tests. Add a test that the check runs, and that fails without the change and passes with it. "
        "If no test can show it, give up and say why."
    )


def earlier_reason(reason: str) -> str:
    return f"Before the job went on, it gave up and said: {reason}"


def with_summary(schema: dict[str, Any], description: str = SUMMARY) -> dict[str, Any]:
    summary = {"summary": {"type": "string", "description": description}}
    return schema | {"properties": schema.get("properties", {}) | summary}
