"""`landlordctl demo`."""

import itertools
import os
import shlex
import sys
from pathlib import Path

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.follow import out_option
from landlordd.cli.help import examples
from landlordd.client.download import check_out_dir
from landlordd.spec.states import JobStatus

_NOTICE = """\
This demo calls no model and costs nothing: the replies are scripted, and so are the costs shown.
The containers, tools, checkpoints and files are real.
"""
_NEXT = """
To start the API:
  cd {folder} && python3 -m todo
To try it, from another terminal:
  curl -d '{{"title": "Buy milk"}}' http://127.0.0.1:8000/todos
To run a goal of your own on a real model:
  ANTHROPIC_API_KEY=... landlordctl submit "GOAL" --out DIR"""


@click.command("demo", epilog=examples("demo", "demo --out todo"))
@out_option
@json_option
def command(out: Path | None, as_json: bool) -> None:
    """Build a todo API with scripted model replies. Needs Docker, but no API key.

    The files go to ./todo-demo, or the next free name. The job runs apart from your daemon and its
    settings, and only those files are kept.
    """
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
