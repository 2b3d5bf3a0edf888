"""`--help` lists every command and flag, cuts nothing off, and shows only examples that parse."""

import re
import shlex

import click
import pytest

from landlordd.cli.ctl import landlordctl
from landlordd.cli.help import COMMAND_GROUPS
from landlordd.cli.mcp_server import create_server

pytestmark = pytest.mark.fast

NAMES = landlordctl.list_commands(None)
MAIN_COMMANDS = ["demo", "init", "submit", "plan", "resume", "ls", "logs", "diff", "apply", "pr", "land", "eval"]


def help_of(*names):
    command = landlordctl.get_command(click.Context(landlordctl), *names) if names else landlordctl
    return command.get_help(click.Context(command, info_name=" ".join(["landlordctl", *names]), terminal_width=78))


def examples_in(text):
    lines = re.findall(r"(?m)^ +landlordctl (.*)", text.partition("Examples:")[2])
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]


def parse(command, arguments):
    if isinstance(command, click.Group):
        _, inner, rest = command.resolve_command(click.Context(command), arguments)
        return parse(inner, rest)
    return command.make_context(command.name, arguments)


def test_every_command_is_in_one_group():
    assert sorted(name for names in COMMAND_GROUPS.values() for name in names) == NAMES
    shown = help_of()
    for title, names in COMMAND_GROUPS.items():
        section = shown.split(f"\n{title}:\n")[1].split("\n\n")[0]
        assert re.findall(r"(?m)^  (\w+) ", section) == names


def test_no_summary_of_a_command_is_cut_off():
    for text in [help_of(), *map(help_of, NAMES)]:
        assert not re.findall(r"(?m)^  \w.*\.\.\.$", text)


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_of_a_command_parse(name):
    examples = examples_in(help_of(name))
    assert examples or name not in MAIN_COMMANDS
    for arguments in examples:
        assert arguments[0] == name
        parse(landlordctl, arguments)


def test_the_examples_of_the_program_parse():
    assert "submit" in [parse(landlordctl, arguments).command.name for arguments in examples_in(help_of())]


@pytest.mark.parametrize("name", ["submit", "plan", "land"])
def test_grouping_loses_no_flag(name):
    options = landlordctl.get_command(click.Context(landlordctl), name).params
    flags = [option.opts[-1] for option in options if isinstance(option, click.Option)]
    shown = help_of(name)
    assert sorted(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", shown.partition("Examples:")[0])) == sorted(
        [*flags, "--help"]
    )
    assert "\nChecks:\n  --verify CMD" in shown


async def test_mcp_names_all_its_tools():
    named = re.search(r"The tools are (.*?)\.", " ".join(help_of("mcp").split()))[1]
    assert set(re.split(", | and ", named)) == {tool.name for tool in await create_server().list_tools()}
