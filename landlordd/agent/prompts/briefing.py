"""What follows an agent's system prompt: what others have found out, and how to stop if the task cannot be done.

Users' scripted tests choose their answers by the first message, so none of this goes there.
"""

from collections.abc import Iterable, Mapping, Sequence

from landlordd.spec.contract import Contract
from landlordd.spec.job import Job, Limits
from landlordd.spec.result import Changes, Check
from landlordd.spec.text import head_and_tail, one_line, scrub, some_of

MAX_DIFF_BYTES = 60_000
_BASELINE_CHARS = 3000
_SUMMARIES_CHARS = 24_000
_TASK_CHARS = 8000
_MAX_SIBLINGS = 20
_INTERFACES_CHARS = 12_000
_MAX_TOP_NAMES = 60


def section(title: str, text: str | None) -> str:
    return f"# {title}\n{text}" if text else ""


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def quoted(text: str) -> str:
    """Mark text that a program or another agent wrote, so that it cannot pass for an instruction."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip().split("\n"))


def way_out(tool: str) -> str:
    return section(
        "If it cannot be done",
        f"Call {tool} as soon as you know that the task cannot be done honestly: it rests on something false, a check "
        "cannot pass for a reason outside your task, or only the user can decide. That is a good outcome. Never make "
        "a check pass by weakening tests, special-casing them or faking what they need. If only a check is at fault, "
        "do the work, and give up in the same reply as its last step: your files are kept for the corrected check.",
    )


def handing_in(max_rejections: int) -> str:
    return section(
        "Handing in",
        "Your checks run when you hand in, and a failure comes back with its output. So if they cover your change and "
        "you expect them to pass, hand in within the same reply as your last edit, and do not run them first. "
        f"Report only results that you have seen. After {max_rejections} rejections this attempt ends.",
    )


def surroundings(top: Sequence[str], versions: Mapping[str, str], limits: Limits | None, max_steps: int) -> str:
    names = [one_line(scrub(name), 60) for name in top[:_MAX_TOP_NAMES]]
    more = f", and {len(top) - len(names):,} more" * (len(top) > len(names))
    lines = [f"/workspace holds: {', '.join(names)}{more}" if top else "/workspace is empty."]
    if versions:
        lines.append(f"Installed, among others: {', '.join(f'{name} {number}' for name, number in versions.items())}.")
    if limits:
        lines.append(
            f"You are not root. You have {limits.cpus:g} CPUs and {limits.memory.human_readable()} of memory, and a "
            f"command may take {limits.command_timeout:g} seconds."
        )
    return section("At the start", "\n".join([*lines, f"You may take {max_steps:,} turns."]))


def siblings(own: Contract, contracts: Sequence[Contract]) -> str:
    """Say who else works on the job. In a large plan, those whose work touches this contract's come first."""
    others = [each for each in contracts if each is not own]
    if len(others) > _MAX_SIBLINGS:
        others.sort(key=lambda each: each.role not in own.depends_on and own.role not in each.depends_on)
    shown = others[:_MAX_SIBLINGS]
    share = _INTERFACES_CHARS // (len(shown) + 1)

    def terms(contract: Contract) -> list[str]:
        files = [f"  Files: {one_line(some_of(contract.files, 30), 1000)}"] if contract.files else []
        return files + ([f"  Interface: {head_and_tail(contract.interface, share)}"] if contract.interface else [])

    lines = [f"You are {own.role}. Keep to your own files where you can, and to every interface.", *terms(own)]
    for each in shown:
        lines += [f"- {each.role}{_relation(own, each)}: {one_line(each.objective or each.instructions, 300)}"]
        lines += terms(each)
    lines += [f"There are {len(others) - len(shown):,} more."] * (len(others) > len(shown))
    lines.append("You have only the files of those that you build on. The rest are merged with yours at the end.")
    return section("The other agents of this job", "\n".join(lines)) if others else ""


def _relation(own: Contract, other: Contract) -> str:
    if other.role in own.depends_on:
        return " (you build on it)"
    return " (it builds on you)" if own.role in other.depends_on else ""


def baseline(check: Check) -> str:
    if check.passed:
        return (
            f"The job's check, `{check.command}`, passes on the starting files, so you need not run it to find that "
            "out. Only a test that fails without your change can prove the change."
        )
    return (
        f"The job's check, `{check.command}`, already fails on the starting files. Failures that the goal is about are "
        "the job's to fix. If others would keep it from ever passing, do the work that you can, then give up and say "
        "which they are: the user can then correct the check and keep your work. Its output:\n"
        + quoted(head_and_tail(check.output, _BASELINE_CHARS))
    )


def requirements(job: Job, *, is_lone_author: bool) -> str:
    lines = []
    if job.protect_existing:
        patterns = some_of(job.protect_existing, 50)
        lines.append(f"You may add files that match {patterns}, but not change or delete those that were there.")
    if job.require == "proven":
        whose = "Your work" if is_lone_author else "The job's work"
        lines.append(
            f"{whose} is accepted only if a check passes with it and fails on the starting files plus the changes to "
            f"tests{f' ({some_of(job.tests)})' if job.tests else ''}. So it needs a test that fails without it."
        )
    if job.review and is_lone_author:
        lines.append("A reviewer will read your diff and your summary before they are delivered.")
    return section("What the user requires", "\n".join(lines))


def summaries(title: str, by_role: Mapping[str, str | None]) -> str:
    told = {role: text for role, text in list(by_role.items())[:200] if text}
    share = _SUMMARIES_CHARS // max(len(told), 1)
    return section(title, "\n".join(f"{role}:\n{quoted(head_and_tail(text, share))}" for role, text in told.items()))


def dependencies(by_role: Mapping[str, str | None]) -> str:
    return summaries("What those before you said of their work", by_role)


def authors(by_role: Mapping[str, str | None]) -> str:
    return summaries("What the authors said of their work", by_role)


def earlier_job(summary: str | None) -> str:
    return section("The summary of the job that this one follows", summary and quoted(summary))


def last_attempt(findings: str | None, changes: Changes | None) -> str:
    lines = [f"Go on from what it found, and do not repeat its diagnosis.\n{quoted(findings)}"] if findings else []
    if changes and changes.files:
        files = (f"{each.path} ({each.kind}, +{each.insertions} -{each.deletions})" for each in changes.listed)
        lines.append(f"Its changes so far: {some_of(files, 40)}")
    return section("Your last attempt", "\n".join(lines))


def findings(texts: Sequence[str], calls: Sequence[str]) -> str:
    """Sum up an attempt with no model call, from what it said and what it did last."""
    said = head_and_tail("\n".join(texts), 4000)
    return "\n".join(filter(None, [said, "Its last calls:" if calls else "", *(f"- {call}" for call in calls)]))


def goal(job: Job) -> str:
    return section("The user's goal", job.goal and head_and_tail(job.goal, _TASK_CHARS))


def task(instructions: str) -> str:
    return section("The task that the agent was given", head_and_tail(instructions, _TASK_CHARS))


def diff(patch: bytes) -> str:
    text = patch[:MAX_DIFF_BYTES].decode(errors="replace") or "[no changes]"
    return f"{text}\n[The diff is cut here: read the files for the rest.]" if len(patch) > MAX_DIFF_BYTES else text


def jobs_diff(patch: bytes) -> str:
    return section("All that the job has changed so far", diff(patch))


def evidence(checks: Iterable[Check]) -> str:
    outcomes = {"passed": ", and passes without the change too", "failed": ", and fails without the change", None: ""}
    lines = [
        f"- `{one_line(check.command, 500)}` {'passes' if check.passed else 'fails'}{outcomes[check.before]}"
        for check in checks
    ]
    return section("The checks that were run on these files", "\n".join(lines[:100]) or "None.")
