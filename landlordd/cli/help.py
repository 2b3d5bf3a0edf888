"""Lays out `--help`: the commands grouped by task, long lists of flags grouped by topic, and examples."""

import inspect
from collections.abc import Mapping, Sequence

import click

COMMAND_GROUPS = {
    "Get started": ["demo", "doctor", "init"],
    "Run jobs": ["submit", "plan", "resume", "cancel", "workflows"],
    "Watch jobs": ["ls", "status", "wait", "logs", "events", "web", "report", "usage", "audit"],
    "Steer a job": ["approve", "tell", "allow", "shell"],
    "Take the result": ["diff", "export", "apply", "pr", "land"],
    "Measure agents": ["eval"],
    "Maintain and integrate": ["image", "rm", "gc", "daemon", "service", "mcp", "schema", "completion"],
}

_FLAG_GROUPS = {
    "Goal and job file": "--file --no-project --issue --feedback --name --label",
    "Starting files": "--source --ref --base --history --from --role --checkpoint",
    "Checks": "--verify --require --protect --protect-existing --only --review --check",
    "Environment": "--image --setup --setup-network --setup-env --env --network --allow-host",
    "Agents and models": "--agent --model --planner-model --effort --no-plan --approve",
    "Budget": "--max-dollars --max-steps --max-tokens --max-minutes",
    "Batches and workflows": "--each --batch-dollars --workflow --args --resume-from",
}
_GROUP_OF_FLAG = {flag: title for title, flags in _FLAG_GROUPS.items() for flag in flags.split()}
_OTHER_FLAGS = "Other options"

Row = tuple[str, str]
"""A row is a command or a flag, and its help."""


class GroupedFlags(click.Command):
    """The help of this command lists a job's flags by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[Row]] = {title: [] for title in [*_FLAG_GROUPS, _OTHER_FLAGS]}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections[_GROUP_OF_FLAG.get(option.opts[-1], _OTHER_FLAGS)].append(row)
        _write_sections(formatter, sections)


def write_commands(formatter: click.HelpFormatter, commands: Mapping[str, click.Command]) -> None:
    """List the commands by task, each with the whole first sentence of its help."""
    sections = {
        title: [(name, _first_sentence(commands[name])) for name in names] for title, names in COMMAND_GROUPS.items()
    }
    _write_sections(formatter, sections)


def examples(*commands: str) -> str:
    """Return an epilog that shows these commands, which are given without the program's name."""
    # click does not rewrap a paragraph that starts with \b.
    return "\n".join(["\b", "Examples:", *(f"  landlordctl {command}" for command in commands)])


def _first_sentence(command: click.Command) -> str:
    return command.get_short_help_str(limit=len(inspect.cleandoc(command.help or "")))


def _write_sections(formatter: click.HelpFormatter, sections: Mapping[str, Sequence[Row]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
