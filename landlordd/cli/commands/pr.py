"""`landlordctl pr`."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

import click

from landlordd.cli.console import json_option, note, print_json, refuse_together, say
from landlordd.cli.help import examples
from landlordd.spec.errors import LandlordError, Unavailable

if TYPE_CHECKING:
    from landlordd.client.forges.publish import Published


@click.command("pr", epilog=examples("pr last --draft", "pr --label night"))
@click.argument("job", required=False)
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="Every job of yours that has this label.")
@click.option("--branch", metavar="NAME", help="The branch to push.  [default: landlord/JOB]")
@click.option("--base", metavar="NAME", help="The branch to merge into.  [default: the repository's]")
@click.option("--draft", is_flag=True, help="Make it a draft even if the job is complete and checked.")
@click.option("--allow-ci-changes", is_flag=True, help="Push even if CI configuration has changed.")
@click.option("--allow-uncommitted", is_flag=True, help="Push even files that you had not committed.")
@json_option
def command(job: str | None, labels: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Open or update a pull request with a job's result.

    The job's branch is pushed to origin.
    A follow-up extends the pull request of the job before it. No push is forced, and after a failure the same
    command can be run again. The token comes from GITHUB_TOKEN or gh, or from GITEA_TOKEN.
    """
    if (job is None) == (not labels):
        raise click.UsageError("give either JOB or --label")
    refuse_together("--label", ["--branch"])
    from landlordd.cli.follow import open_client
    from landlordd.client.forges.discovery import open_origin
    from landlordd.client.forges.publish import NothingToPublish, PublishOptions, PullRequests
    from landlordd.client.git.apply import repository_around

    options, done, exit_status = PublishOptions(**given), [], 0
    with open_origin(repository_around(".")) as origin:
        client = open_client()
        pulls = PullRequests(client.connection, origin)
        if job is not None:
            published = _shown(pulls.publish(job, options), as_json)
            if as_json:
                print_json(published)
            return
        for each in client.labelled(labels):
            try:
                done.append(_shown(pulls.publish(each.id, options), as_json))
            except NothingToPublish as reason:
                note(f"Skipped: {reason}")
            except Unavailable:
                raise
            except LandlordError as error:
                note(f"landlordctl: job {each.id}: {error}")
                exit_status = 1
    if as_json:
        print_json(done)
    sys.exit(exit_status)


def _shown(published: "Published", as_json: bool) -> dict[str, Any]:
    for warning in published.warnings:
        note(f"Warning: job {published.job}: {warning}")
    verb = {"opened": "Opened", "updated": "Updated", "unchanged": "Nothing is new for"}[published.action]
    kind = "draft pull request" if published.draft else "pull request"
    (note if as_json else say)(f"{verb} {kind} #{published.number} of job {published.job}: {published.url}")
    return dataclasses.asdict(published)
