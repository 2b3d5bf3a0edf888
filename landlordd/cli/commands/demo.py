"""`landlordctl demo`."""

import itertools
import os
import shlex
import sys
from pathlib import Path

import click

from landlordd.cli.console import json_option, note, print_json, refuse_together, say
from landlordd.cli.follow import out_option
from landlordd.cli.help import examples
from landlordd.client.download import check_out_dir
from landlordd.spec.states import JobStatus

_NOTICE = """\
This demo calls no model and costs nothing: the replies are scripted, and so are the costs shown.
The containers, tools, checkpoints and files are real.
"""
_NEXT = """
To start the API from part 1:
  cd {folder} && python3 -m todo
To try it, from another terminal:
  curl -d '{{"title": "Buy milk"}}' http://127.0.0.1:8000/todos
To type the commands yourself, still with no key, follow docs/tutorial.md in this shell:
  landlordctl demo --shell
To run a goal of your own on a real model:
  ANTHROPIC_API_KEY=... landlordctl submit "GOAL" --out DIR"""


@click.command("demo", epilog=examples("demo", "demo --out todo", "demo --shell"))
@out_option
@click.option("--shell", is_flag=True, help="Instead, open a shell with scripted replies for the tutorial.")
@json_option
def command(out: Path | None, shell: bool, as_json: bool) -> None:
    """Watch two jobs with scripted replies. Needs Docker, but no API key.

    The first job builds a todo API. The second fixes a bug: a false claim is refused, and the fix is proven.

    The API's files go to ./todo-demo, or the next free name, and --json prints that job's result. The jobs do not
    use your daemon or its settings, and only those files are kept.
    """
    refuse_together("--shell", ["--out", "--json"])
    if shell:
        from landlordd.cli.demo_shell import run_shell

        sys.exit(run_shell())
    folder = out or _free_name()
    check_out_dir(folder)
    show = note if as_json else say
    show(_NOTICE)

    from landlordd.cli.demo import run_demo

    result = run_demo(folder, show)
    is_complete = result.status == JobStatus.COMPLETE
    if is_complete:
        show(_NEXT.format(folder=shlex.quote(str(folder.absolute()))))
    if as_json:
        print_json(result.model_dump(mode="json"))
    sys.exit(0 if is_complete else 1)


def _free_name() -> Path:
    names = itertools.chain(["todo-demo"], (f"todo-demo-{number}" for number in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
