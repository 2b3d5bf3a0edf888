"""`landlordctl eval`."""

import math
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.follow import open_client
from landlordd.cli.help import examples
from landlordd.cli.jobflags import JOB_FLAGS, Draft, F, flag_options
from landlordd.cli.submission import draft_of, read_stdin_once
from landlordd.client.evaluation.repository import TaskRepository
from landlordd.client.evaluation.tasks import ENVIRONMENT_FIELDS, RESULTS_FOLDER, TaskReader
from landlordd.client.evaluation.tries import CONTROLS, Configuration, plan_tries
from landlordd.client.project.project_file import repository_top
from landlordd.spec.base import Invalid
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.format import count
from landlordd.spec.text import one_line

_MINED_FIELDS = (*ENVIRONMENT_FIELDS, "verify", "protect", "protect_existing", "only")
_MINE_FLAGS = [flag for flag in JOB_FLAGS if flag.place[0] in _MINED_FIELDS]
_RUN_FLAGS = [
    replace(flag, name="--try-dollars", help="The cap on the spending of each try.")
    if flag.name == "--max-dollars"
    else flag
    for flag in JOB_FLAGS
    if flag.name != "--network"
]
_MAX_TRIES = 100


def _source_options(function: F) -> F:
    options = [
        click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path)),
        click.option("-f", "--file", metavar="JOB.yaml", help="Job fields, instead of landlord.yaml."),
        click.option("--source", metavar="DIR", help="The repository, or a subfolder of it. By default, this one."),
        click.option("--no-project", is_flag=True, help="Do not use the repository's landlord.yaml."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.group(
    "eval", epilog=examples("eval mine tasks --count 10", "eval run tasks --with sonnet.yaml --with opus.yaml")
)
def command() -> None:
    """Compare agents and models on tasks from a repository's history."""


@command.command()
@_source_options
@click.option(
    "--count", "wanted", metavar="N", type=click.IntRange(1), default=20, help="Stop at N tasks. Default: 20."
)
@click.option("--ref", metavar="REV", default="HEAD", help="Go back from this commit, and not from HEAD.")
@click.option(
    "--grade", metavar="CMD", help="Runs the hidden tests, if not --verify. {tests} is a commit's test files."
)
@click.option("--retry", is_flag=True, help="Try the commits again that were skipped before.")
@flag_options(_MINE_FLAGS)
@json_option
def mine(folder: Path, wanted: int, ref: str, grade: str | None, retry: bool, as_json: bool, **given: Any) -> None:
    """Make tasks from the history, one folder each in DIR. No model is called.

    A commit is kept if its tests fail before its change and pass after it, twice. Run it again to continue.
    """
    from landlordd.client.evaluation.mining import Miner, MiningOptions

    draft, repository = _settings(given)
    draft.set_flags(_MINE_FLAGS, given)
    fields = draft.job().given()
    if not (grade := (grade or "").strip() or fields.get("verify")):
        raise BadInput("mining needs the command that runs the tests: run landlordctl init, or give --verify CMD")
    if not (newest := repository.git.commit_of(ref)):
        raise BadInput("the repository has no commit" + ("" if ref == "HEAD" else f' "{one_line(ref, 80)}"'))
    written = draft.written.get("setup_env", {})
    options = MiningOptions(folder, repository, newest, wanted, fields, written, grade, retry)
    miner = Miner(options, lambda: open_client(renew=True), note)
    with draft.locating_errors():
        miner.mine()
    if not miner.tasks:
        raise LandlordError("\n".join(["no commit made a task.", *miner.remarks()]))
    show = note if as_json else say
    is_short = f" That is fewer than the {wanted:,} that were wanted." if len(miner.tasks) < wanted else ""
    show("\n".join([*miner.remarks(), f"{folder} holds {count(len(miner.tasks), 'task')}.{is_short}"]))
    show(f"Read their goals, and then: landlordctl eval run {folder} --controls --with FILE --max-dollars N")
    if as_json:
        skipped = [{"commit": commit, "reason": reason} for commit, reason in miner.record.skipped.items()]
        print_json({"tasks": miner.tasks, "skipped": skipped})


@command.command()
@_source_options
@click.option("--with", "files", metavar="FILE", multiple=True, help="Job fields to measure. Repeatable.")
@click.option("--tries", metavar="N", type=click.IntRange(1, _MAX_TRIES), default=1, help="Tries at each task.")
@click.option("--max-dollars", "cap", metavar="N", type=float, help="The cap on all tries together, earlier ones too.")
@click.option("--controls", is_flag=True, help="Add two free controls: the true patch, and doing nothing.")
@click.option("--no-plan", is_flag=True, help="Give each goal to one tenant, with no planner.")
@flag_options(_RUN_FLAGS)
@json_option
def run(
    folder: Path, files: tuple[str, ...], tries: int, cap: float | None, controls: bool, as_json: bool, **given: Any
) -> None:
    """Run the tasks in DIR, and grade them with the hidden tests.

    Each task runs once for each --with FILE and each try. Ctrl-C detaches. The same command then continues, and
    pays for no try twice.
    """
    from landlordd.cli.eval_report import show_report
    from landlordd.client.evaluation.running import Runner
    from landlordd.client.evaluation.scores import Tries, evaluate
    from landlordd.client.evaluation.state import sole_use

    if cap is not None and not 0 < cap < math.inf:
        raise BadInput("--max-dollars should be a number above 0")
    read_stdin_once(given["file"], *files)
    (draft, repository), flags = _settings(given), Draft()
    flags.set_flags(_RUN_FLAGS, given)
    tasks = TaskReader(repository, draft.fields, flags.job().given()).read_all(folder)
    mode = "single" if given["no_plan"] else "run"
    configurations = _configurations(files, mode) or (
        [] if controls else [Configuration("default", "the job", {}, mode)]
    )
    configurations += CONTROLS if controls else []
    asked = [*(task.fields for task in tasks), *(each.fields for each in configurations)]
    if any(fields.get("network", "none") != "none" for fields in asked):
        note("Warning: network is ignored. The agents of an evaluation get none, or they could fetch the true change.")
    planned, results = plan_tries(tasks, configurations, tries), folder / RESULTS_FOLDER
    with sole_use(results):
        runner = Runner(client := open_client(renew=True), results, planned, cap, note)
        try:
            records = runner.run()
        except KeyboardInterrupt:
            note("\nDetached: the jobs continue, and the same command grades them.")
            note(f"  to stop them: landlordctl cancel --label {runner.results.label}")
            raise
        scored = [
            Tries(each.name, [records[one] for one in planned if one.configuration is each], each.control)
            for each in configurations
        ]
        evaluation = evaluate(folder.resolve().name, {task.name: task.fields["goal"] for task in tasks}, scored)
        show_report(evaluation, results, client, as_json=as_json)
    has_gaps = any(each.is_wrong_control or each.not_run or each.not_graded for each in evaluation.configurations)
    sys.exit(1 if has_gaps else 0)


def _settings(given: dict[str, Any]) -> tuple[Draft, TaskRepository]:
    """Return the fields of landlord.yaml or of -f, without the flags, and the repository."""
    unset: dict[str, Any] = dict.fromkeys(("goal", "follows", "ref", "base"))
    unset |= {flag.parameter: () for flag in JOB_FLAGS}
    draft, given = draft_of(given | unset, {"mode": "check"}, note, needs_goal=False)
    _refuse_work(draft)
    return draft, TaskRepository.around(Path(given["source"] or repository_top(Path.cwd()) or Path.cwd()))


def _configurations(files: tuple[str, ...], mode: str) -> list[Configuration]:
    """A configuration is named after its file, or after the whole path where two files have one name."""
    if twice := [file for file, times in Counter(files).items() if times > 1]:
        raise BadInput(f"--with {twice[0]} is given twice: to run it more often, use --tries")
    stems, configurations = Counter(Path(file).stem for file in files), []
    for file in files:
        if file != "-" and not (Path(file).suffix or Path(file).exists()):
            raise BadInput(
                f'--with takes a file, and "{file}" is none: for a model, write models: {{default: ID}} in one'
            )
        _refuse_work(draft := Draft.of_file(file))
        name = Path(file).stem if stems[Path(file).stem] == 1 else file
        configurations.append(Configuration(name, file, draft.fields, mode))
    return configurations


def _refuse_work(draft: Draft) -> None:
    with draft.locating_errors():
        for key in ("goal", "contracts"):
            if key in draft.fields:
                raise Invalid([((key,), "cannot be given for an evaluation, since each task has its own goal")])
