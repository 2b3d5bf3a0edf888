"""`landlordctl init`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from landlordd.cli.console import json_option, note, print_json, refuse_together, say
from landlordd.cli.help import examples
from landlordd.cli.project import confirm, requests_of, show_difference
from landlordd.cli.terminal import can_ask
from landlordd.client.project.detect import detect
from landlordd.client.project.files import ProjectFiles
from landlordd.client.project.project_file import NAME, ProjectFile, repository_top
from landlordd.client.project.recipe import Recipe, as_yaml
from landlordd.spec.errors import BadInput
from landlordd.spec.format import table
from landlordd.spec.states import JobStatus
from landlordd.spec.text import one_line

if TYPE_CHECKING:
    from landlordd.cli.views import Show
    from landlordd.spec.result import JobResult


@click.command("init", epilog=examples("init", "init --trust   # after you edit landlord.yaml"))
@click.option("--no-check", is_flag=True, help="Write the file, and do not try it.")
@click.option("--trust", is_flag=True, help=f"Accept the {NAME} that is there, and do nothing else.")
@click.option("--force", is_flag=True, help=f"Replace a {NAME} that exists.")
@click.option(
    "--max-dollars", metavar="N", type=click.FloatRange(0, min_open=True), default=1.0, help="The cap on a repair."
)
@json_option
def command(no_check: bool, trust: bool, force: bool, max_dollars: float, as_json: bool) -> None:
    """Work out how to install and test this repository.

    Writes landlord.yaml at its top, and tries it with no model. From then on: landlordctl submit "GOAL"
    """
    refuse_together("--trust", ["--force"])
    show, top = note if as_json else say, repository_top(Path.cwd()) or Path.cwd()
    result: JobResult | None = None
    recipe = Recipe() if trust else detect(ProjectFiles.on_disk(top))
    file = _accept(top, show) if trust else _write(top, recipe, show, force=force)
    if not (trust or no_check):
        from landlordd.cli.recipe_check import RecipeCheck  # The API's client is slow to load.

        check = RecipeCheck(file, recipe.fields(), show, max_dollars)
        check.run()
        file, result = check.file, check.result
    has_failed = result is not None and result.status != JobStatus.COMPLETE
    show(_next_steps(file, result, has_failed=has_failed))
    if as_json:
        outcome = result and result.model_dump(mode="json")
        print_json({"file": str(file.path), "fields": file.fields, "notes": recipe.notes, "check": outcome})
    sys.exit(int(has_failed))


def _accept(top: Path, show: "Show") -> ProjectFile:
    file = ProjectFile.read(top)
    if file is None:
        raise BadInput(f"there is no {NAME} in {top} to accept: landlordctl init writes one")
    if not file.fields.get("project"):
        raise BadInput(f"{file.name} is used only with -f, since it lacks the line `project: true`")
    file.trust()
    show(f"Accepted {file.name}, until it changes. It asks for:\n{requests_of(file)}\n")
    return file


def _write(top: Path, recipe: Recipe, show: "Show", *, force: bool) -> ProjectFile:
    file, old = ProjectFile(top / NAME, as_yaml(recipe.fields(), recipe.notes).encode()), ProjectFile.read(top)
    exists = os.path.lexists(file.path)
    if exists and old != file and not force and not _may_replace(old, file):
        raise BadInput(f"{file.name} exists, and is left as it is: --trust accepts it, and --force replaces it")
    file.trust() if old == file else file.save(replace=exists)
    lines = [f"Found {', '.join(recipe.found)}." if recipe.found else "Found no project of a kind that init knows."]
    lines += [f"Took {name} {pin.version} from {pin.origin}." for name, pin in recipe.toolchains.items() if pin.origin]
    lines += [f"{file.name} is up to date:" if old == file else f"Wrote {file.name}:", requests_of(file)]
    show("\n".join([*lines, *(f"Note: {one_line(each, 400)}" for each in recipe.notes), ""]))
    return file


def _may_replace(old: ProjectFile | None, new: ProjectFile) -> bool:
    if not (old and can_ask()):
        return False
    show_difference(old, new)
    return confirm(f"{old.name} exists. Replace it like this?")


def _next_steps(file: ProjectFile, result: "JobResult | None", *, has_failed: bool) -> str:
    again = ["landlordctl init --trust && landlordctl submit --check", f"# after you edit {file.name}"]
    submit = ['landlordctl submit "GOAL"', "# work on this repository"]
    if result and has_failed:
        rows = [[f"landlordctl logs {result.id}", "# read the output"], again]
        rows.insert(1, [f"landlordctl shell {result.id}", "# try things out"])
        return "\n".join([f"The check failed, and {file.name} is kept. Next:", *table(rows, "  ")])
    rows = [submit] if result else [["landlordctl submit --check", "# try it, at no cost"], submit]
    rows = rows if "verify" in file.fields else [again, submit]
    return "\n".join([f"Commit {file.name} to share it. Next:", *table(rows, "  ")])
