"""What a tenant is told between its steps: news of its container, warnings, and the request for a summary."""

from collections.abc import Sequence

from landlordd.agent.prompts.opening import network_sentence
from landlordd.spec.format import count, dollars
from landlordd.spec.network import Policy

GO_ON = "Go on."
NO_REPLY = "(no reply)"
REPLY_TOO_LONG = "Your reply was too long, and none of it was kept. Work in smaller pieces."

FILES_KEPT = "Your files are as you left them; /tmp and background processes are gone."
FILES_RESTORED = (
    "The files in /workspace are as they were saved after your last finished call; what an interrupted call "
    "changed may be missing. Not saved, and so gone: ignored files, your own git commits, what you installed or "
    "put in $HOME, /tmp and background processes."
)
FILES_RESET = "All that you changed or installed in the old one is gone, and so are /tmp and background processes."

RESUMED = "Your user has resumed the job. Try again, and give up again if the cause is still there."
MODEL_CHANGED = "the job has moved to another model"

_WRITE_SUMMARY = (
    "Write a summary from which you can go on in a new one, where you will have your task and your files but nothing "
    "else: what you did, what you learned, what failed, and what comes next. Keep the paths, names, commands and "
    "error messages that you will need exactly as they are. Reply with the summary alone, and call no tool."
)
ASK_FOR_SUMMARY = f"This conversation is near its length limit. {_WRITE_SUMMARY}"
ASK_FOR_SUMMARY_TO_SAVE = f"This conversation has grown long, and each step pays to read it again. {_WRITE_SUMMARY}"


def container_replaced(files: str, cause: str | None) -> str:
    return f"Your container was replaced. {files}" + (f"\n[{cause}]" if cause else "")


def files_lost(*, has_snapshot: bool) -> str:
    now = "the files that were saved at your last claim or attempt" if has_snapshot else "only the starting files"
    return (
        f"Your work dir was deleted on the host, so /workspace now holds {now}. Your later changes are gone, and so "
        "are what you installed, /tmp and background processes. Look at the files, and redo what is missing."
    )


def from_user(text: str) -> str:
    return f"From your user: {text}"


def network_changed(policy: Policy) -> str:
    return f"Your network has changed. {network_sentence(policy)}"


REMINDER_START = "You are not done until "
GOAL_REMINDER_START = "If work remains, go on with it now. "


def reminder(tool: str, give_up: str) -> str:
    return (
        f"{REMINDER_START}{tool} is accepted. Go on with the work, then call it. If it cannot be done, call {give_up}."
    )


def goal_reminder(finish: str, give_up: str) -> str:
    return (
        f"{GOAL_REMINDER_START}Saying that something is done changes no file. If all is done, or the goal was a "
        f"question, call {finish} with your summary or answer. If it cannot be done, call {give_up}."
    )


def new_checks(commands: Sequence[str], outcomes: Sequence[str]) -> str:
    """Say what must pass now, and how the claims went that were made again for the tenant."""
    listed = ", ".join(f"`{command}`" for command in commands)
    return "\n".join(
        [f"The terms of your task have been corrected, and your checks are now: {listed or 'none'}.", *outcomes]
    )


def claimed_again(name: str, result: str) -> str:
    return f"Your claim of {name} was made again on your files: {result}"


def repeat_warning(repeats: int, limit: int) -> str:
    return (
        f"Warning: you have repeated the same calls with the same results {repeats} times in a "
        f"row. Try another way: at {limit} this attempt ends."
    )


def budget_at_start(left: float | None) -> str:
    """The figure is rounded, so that agents which start close together share a cached system prompt."""
    if left is None:
        return ""
    return (
        f"# Your budget\nAbout {dollars(float(f'{left:.2g}'))} is left for model calls, which other agents of this job "
        "may share. It is a cap, and not a sum to use up. You will be told if it runs low."
    )


def budget_is_low(steps: int, left: float | None) -> str:
    return (
        f"Your budget is running low: there is room for about {count(steps, 'more step')}{_money(left)}. Start nothing "
        "new. Finish what matters most, leave the files in working order, and hand in what you have. Say plainly what "
        "is unfinished, and claim nothing that is not true."
    )


def budget_is_ample(left: float | None) -> str:
    return f"Your budget is no longer low{_money(left)}. Go on with the whole of your task."


def _money(left: float | None) -> str:
    return "" if left is None else f", with {dollars(left)} left"


def reply_unusable(stop_reason: str) -> str:
    return f"Your reply could not be used ({stop_reason}), and none of it ran. Try again."


MALFORMED_START = "None of your reply ran or was kept. "


def malformed_calls(problems: str) -> str:
    return f"{MALFORMED_START}You wrote {problems}. Try again, with each tool's input as one JSON object."


def ask_for_summary_of_less(task: str) -> str:
    return f"{task}\n\n{ASK_FOR_SUMMARY}\n\n# The conversation, shortened"


def own_summary(summary: str) -> str:
    return f"# Your summary of your work so far\n{summary}"


def shortened_history(history: str, why: str) -> str:
    return f"# Your work so far\n{history}\n[That conversation could not go on: {why}]"
