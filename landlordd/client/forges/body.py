"""Writes the title and the body of a pull request. Landlord's part of a body lies between two hidden marks."""

import re
from collections.abc import Sequence

from landlordd.client.forges.protocol import Forge
from landlordd.client.git.job_commits import JobCommits
from landlordd.client.git.messages import safe_subject
from landlordd.client.markdown import as_markdown
from landlordd.spec.branch import subject_of
from landlordd.spec.text import inert
from landlordd.spec.views import Report

_PART = re.compile(r"<!-- landlord (\w+) (\w+) -->.*?<!-- /landlord -->", re.DOTALL)


def parts_of(body: str) -> dict[str, str]:
    """Return the job that wrote each of Landlord's parts, by the first job of its branch."""
    return {found[1]: found[2] for found in _PART.finditer(body)}


def title_of(work: JobCommits) -> str:
    landed = [each for each in work.contributions if each.landed_by]
    if len(landed) > 1:
        return inert(subject_of(f"Land {len(landed)} changes: {'; '.join(map(safe_subject, landed))}"))
    return safe_subject(next((each for each in work.contributions if each.goal), work.contributions[-1]))


def body_of(forge: Forge, work: JobCommits, report: Report, cautions: Sequence[str], before: str = "") -> str:
    """Return the body `before`, with this branch's part written anew. What people wrote around it stays."""
    text = as_markdown(report).replace("<!-- landlord", "<!- landlord").replace("<!-- /landlord", "<!- /landlord")
    lines = [*_issue_lines(forge, work), *(f"**Note:** {caution}." for caution in cautions), text]
    first = work.owners[0]
    part = "\n\n".join([f"<!-- landlord {first} {work.job} -->", *lines]) + "\n<!-- /landlord -->"
    if first not in parts_of(before):
        return f"{before.rstrip()}\n\n{part}".lstrip()
    return _PART.sub(lambda found: part if found[1] == first else found[0], before)


def _issue_lines(forge: Forge, work: JobCommits) -> list[str]:
    """Merging closes an issue only if the work on it is complete."""
    lines = {}
    for each in work.contributions:
        is_complete = work.status == "complete" and (each.status == "complete" or not each.landed_by)
        for url in each.issues:
            if found := re.search(r"/([\w.-]+/[\w.-]+)/issues/([0-9]+)\Z", url, re.ASCII):
                elsewhere = "" if found[1].lower() == forge.repository.name.lower() else found[1]
                lines[url] = f"{'Closes' if is_complete else 'Part of'} {elsewhere}#{found[2]}"
    return list(lines.values())
