"""`landlordctl`: finds the command, and turns whatever goes wrong into a sentence and an exit status."""

import importlib
import io
import os
import signal
import sys
from pathlib import Path

import click

from landlordd.cli.console import note, print_json
from landlordd.cli.help import examples, write_commands
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.version import __version__

_COMMANDS = Path(__file__).with_name("commands")


def _load(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"landlordd.cli.commands.{name}").command
    return command


class _Commands(click.Group):
    """This click group imports only the command that is called, since some take a second to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem for path in _COMMANDS.glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command = _load(cmd_name)
        if ctx.resilient_parsing:
            from landlordd.cli.completion import add_completion

            add_completion(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_commands(formatter, {name: _load(name) for name in self.list_commands(ctx)})

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            # click suggests only among the commands that are loaded.
            raise click.NoSuchCommand(error.command_name, possibilities=self.list_commands(ctx), ctx=ctx) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "demo   # see it work, with no API key",
        "init   # once, in your repository",
        'submit "Fix the crash on empty reports"',
        "diff last",
        "apply last --branch fix-reports",
    ),
)
@click.version_option(__version__, prog_name="landlordctl", message="%(prog)s %(version)s")
def landlordctl() -> None:
    """Turn a goal into checked code, written by model agents in closed containers.

    An agent and its container are called a tenant, and ROLE is a tenant's name. JOB is a job's id, a unique
    prefix of one, or "last". For a command's flags and examples, run: landlordctl COMMAND --help

    Exit status: 0 done; 1 the job did not complete; 2 bad input, and nothing was started; 3 the daemon,
    Docker or the model's credentials are unavailable.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    if "_LANDLORDCTL_COMPLETE" in os.environ:
        landlordctl.main(prog_name="landlordctl")  # click answers the shell, and exits
    try:
        sys.exit(_run(sys.argv[1:]))
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain when it flushes at exit.
        os._exit(128 + signal.SIGPIPE)


def _run(arguments: list[str]) -> int:
    try:
        with landlordctl.make_context("landlordctl", list(arguments)) as context:
            landlordctl.invoke(context)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _report(BadInput(_with_help(error)), arguments)
    except LandlordError as error:
        return _report(error, arguments)
    except BrokenPipeError:
        raise
    except OSError as error:
        note(f"landlordctl: {error}")
        return LandlordError.exit_status
    except (KeyboardInterrupt, click.Abort):
        _report(LandlordError("interrupted"), arguments)
        return 128 + signal.SIGINT
    return 0


def _with_help(error: click.ClickException) -> str:
    context = error.ctx if isinstance(error, click.UsageError) else None
    return error.format_message() + (f" (see: {context.command_path} --help)" if context else "")


def _report(error: LandlordError, arguments: list[str]) -> int:
    note(f"landlordctl: {error}")
    # Read from the arguments, since the error may be that they could not be parsed.
    if "--json" in arguments:
        print_json({"error": {"code": error.code, "message": str(error)}})
    return error.exit_status
