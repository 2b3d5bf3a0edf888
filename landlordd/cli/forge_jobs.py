"""Makes the jobs of `submit --issue` and `submit --feedback`."""

from typing import Any

from landlordd.cli.batch import BatchEntry
from landlordd.cli.console import note
from landlordd.cli.follow import open_client
from landlordd.cli.jobflags import Document
from landlordd.client.forges.discovery import open_origin
from landlordd.client.forges.goals import issue_goals
from landlordd.client.forges.publish import PullRequests
from landlordd.client.git.apply import repository_around
from landlordd.spec.errors import BadInput


def entries_from_forge(given: dict[str, Any]) -> tuple[list[BatchEntry], dict[str, Any]]:
    """Return a job for each issue, or one for the feedback, and `given` as it applies to them all.

    A GOAL that is given as well is added to each goal. Raises BadInput or Unavailable.
    """
    if given["feedback"] and not given["follows"]:
        raise BadInput("--feedback answers the pull request of a job: add --from JOB")
    added = Document.read("-").text() if given["goal"] == "-" else given["goal"]
    ending = f"\n\n{added.strip()}" if added else ""
    git, given = repository_around(given["source"] or "."), given | {"goal": None}
    with open_origin(git) as origin:
        if given["feedback"]:
            job, feedback = PullRequests(open_client(renew=True).connection, origin).feedback(given["follows"])
            entries = [BatchEntry("--feedback", {"goal": feedback.goal + ending}, {"feedback": feedback.ids})]
            given, warnings = given | {"follows": job}, feedback.warnings
        else:
            goals = issue_goals(origin.forge, given["issue"])
            entries = [
                BatchEntry(each.url, {"goal": each.goal + ending}, {"name": each.name, "issue": each.url})
                for each in goals
            ]
            warnings = [text for each in goals for text in each.warnings]
    for warning in warnings:
        note(f"Warning: {warning}")
    if not (given["source"] or given["follows"]):
        given["source"] = str(git.at_top().folder.resolve())
    return entries, given
