"""What an outside agent program is told beside its task: how to reach Landlord's tools, and why it runs again."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from landlordd.agent.prompts.briefing import quoted, section

SERVER = "landlord"
"""This is the name of the MCP server, and the start of the name of the command that stands in for it."""
TOOL_COMMAND = f"{SERVER}-tool"

STANDING_SECTION = "How to work"
"""A program has its own system prompt, so Landlord's stands in its first message under this heading."""
NEWS_SECTION = "What has happened so far"

GO_ON = "You were interrupted, so your last command may not have run to its end. Go on with your task."
ENDED = "Your attempt has ended."


def how_to_call(tools: Sequence[Mapping[str, Any]], *, has_mcp: bool, owes_data: bool) -> str:
    lines = []
    if tools and has_mcp:
        lines.append(f"These tools are on the MCP server {SERVER}: {', '.join(tool['name'] for tool in tools)}.")
    elif tools:
        lines.append(
            f"Call a tool with the shell command `{TOOL_COMMAND} NAME -`, and give it the input as a here-document:\n"
            f"{TOOL_COMMAND} NAME - <<'END'\n{{...}}\nEND\nThese are the tools:"
        )
        lines += [
            f"- {tool['name']}: {tool['description']} Input: {json.dumps(tool['input_schema'], ensure_ascii=False)}"
            for tool in tools
        ]
    ending = "must end with the JSON that is asked for" if owes_data else "are taken as your summary or answer"
    lines.append(f"If you stop without handing in, your files are checked as they are, and your last words {ending}.")
    return section("Handing in from this program", "\n".join(lines))


def passed(claims: Iterable[str], next_tool: str) -> str:
    return f"These claims have passed: {', '.join(claims)}. Next is {next_tool}."


def not_accepted(rejection: str) -> str:
    return f"Your work was rejected. Correct it, and hand it in again. The reason:\n{rejection}"


def gave_up(reason: str) -> str:
    return f"You gave up, and the job has been resumed since. Your user was given your reason:\n{quoted(reason)}"


def timed_out(seconds: float) -> str:
    return (
        f"You were stopped, with all your processes, because a command took more than {seconds:g} seconds. "
        "Run slow commands in the background, and go on with your task."
    )


def since_the_start(findings: str, news: str) -> str:
    """This ends the prompt of a new conversation within the same attempt."""
    earlier = findings and f"You have worked on this before, in another conversation:\n{quoted(findings)}"
    return section(NEWS_SECTION, "\n\n".join(filter(None, [earlier, news])))
