"""Finds the branch that holds a job's earlier commits, and adds the later ones to it without rewriting any."""

import re
from dataclasses import dataclass

from landlordd.client.git.command import Git, GitFailed
from landlordd.client.git.commits import NewCommit, seconds_of
from landlordd.client.git.job_commits import JobCommit, JobCommits
from landlordd.client.git.messages import MarkedCommit, marked_commits, state_of
from landlordd.spec.errors import BadInput
from landlordd.spec.format import count
from landlordd.spec.paths import decode_path, folders_of, show_path
from landlordd.spec.text import one_line, some_of

_MAX_BRANCHES_SEARCHED = 50


@dataclass(frozen=True)
class Extension:
    """An extension is the commits that bring a branch up to date with a job."""

    tip: str
    commits: list[NewCommit]
    has_other_changes: bool
    """This says whether the files at the tip differ from those that the job delivered."""

    def warnings(self, name: str) -> list[str]:
        unseen = f"{name} has commits that the job never saw, so its checks did not run on exactly these files"
        return [unseen] if self.has_other_changes else []


def local_branches(git: Git) -> list[str]:
    """Return their names, with those that have the newest commits first."""
    listed = git.line("for-each-ref", "--sort=-committerdate", "--format=%(refname:strip=2)", "refs/heads")
    return listed.split("\n") if listed else []


def check_name(git: Git, name: str) -> None:
    if git.maybe("check-ref-format", "--branch", name) != name:
        raise BadInput(f'"{one_line(name, 80)}" is not a valid name for a branch')


def check_is_free(git: Git, name: str) -> None:
    for other in local_branches(git):
        if other == name or other in folders_of(name) or name in folders_of(other):
            update = ", or add to it with --update" if other == name else ""
            raise BadInput(f'the branch "{other}" exists already: give another name with --branch{update}')


def main_branches(git: Git) -> list[str]:
    """Return the names that the repository's main branch may have, the likeliest first."""
    default = git.maybe("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    return list(dict.fromkeys([*([default.removeprefix("refs/remotes/origin/")] if default else []), "main", "master"]))


def is_checked_out(git: Git, name: str) -> bool:
    """Say whether any work tree of the repository is on this branch."""
    return f"branch refs/heads/{name}" in git.line("worktree", "list", "--porcelain").split("\n")


def find_branch(git: Git, work: JobCommits) -> str | None:
    """Return the local branch that holds this job or one that it follows. Raises BadInput if that is unclear."""
    branches, main = local_branches(git), main_branches(git)
    for job in [work.job, *reversed(work.owners)]:
        if f"landlord/{job}" in branches:
            return f"landlord/{job}"
    others = [name for name in branches if name not in main][:_MAX_BRANCHES_SEARCHED]
    merged = [f"^refs/{place}/{name}" for name in main for place in ("heads", "remotes/origin")]
    holders = [name for name in others if _newest_held(git, work, f"refs/heads/{name}", *merged)]
    if len(holders) > 1:
        raise BadInput(f"several branches hold this job's work ({some_of(holders, 5)}): name one with --branch")
    return holders[0] if holders else None


def holds_any(git: Git, work: JobCommits, tip: str) -> bool:
    """Say whether the branch at `tip` has a commit of this job, or of one that it follows."""
    return _newest_held(git, work, tip) is not None


def moved_main(git: Git, work: JobCommits) -> list[str]:
    """Return a warning if the branch that the job was submitted from has had commits since."""
    if not (work.parent and work.of_jobs):
        return []
    current = git.maybe("symbolic-ref", "--quiet", "HEAD")
    main = [f"refs/{place}/{name}" for name in main_branches(git) for place in ("heads", "remotes/origin")]
    for ref in dict.fromkeys([*filter(None, [current]), *main]):
        if not git.is_ancestor(work.parent, ref) or _newest_held(git, work, ref):
            continue
        if commits := int(git.line("rev-list", "--count", f"{work.parent}..{ref}", "--")):
            name = re.sub("^refs/(heads|remotes)/", "", ref)
            cure = f"landlordctl land {work.job}" + ("" if ref == current else f" --onto {name}")
            return [f"{name} has moved on by {count(commits, 'commit')} that the job's checks never saw (see: {cure})"]
    return []


def extend(git: Git, work: JobCommits, tip: str, name: str) -> Extension:
    """Return the commits that the branch at `tip` lacks, written on top of it. Raises BadInput."""
    if work.tip is None or git.is_ancestor(work.tip, tip):
        return Extension(tip, [], work.tip is not None and _tree_of(git, tip) != _tree_of(git, work.tip))
    if git.is_ancestor(tip, work.tip):
        new = git.line("rev-list", f"{tip}..{work.tip}", "--").split()
        return Extension(work.tip, [commit for commit in work.commits if commit.id in new], False)
    commits = []
    for each, base in _missing(git, work, tip, name):
        tree = _merged_tree(git, base, tip, each.commit.id)
        if isinstance(tree, list):
            raise BadInput(
                f'job {each.about.job} conflicts with other commits on "{name}", in {some_of(map(show_path, tree), 5)} '
                f"(to have that settled: landlordctl land {work.job} --onto {name})"
            )
        if tree != _tree_of(git, tip):
            copy = _copy(git, each.commit.id, tree, tip)
            commits.append(NewCommit(copy, each.commit.subject, len(git.changed_paths(tip, copy))))
            tip = copy
    return Extension(tip, commits, _tree_of(git, tip) != _tree_of(git, work.tip))


def _missing(git: Git, work: JobCommits, tip: str, name: str) -> list[tuple[JobCommit, str | None]]:
    """Return the commits after the newest that the branch holds, each with the commit that it is a change to."""
    commits = [(each, each.parent) for each in work.of_jobs]
    if held := _newest_held(git, work, tip):
        index, found = held
        about, (first, *rest) = work.of_jobs[index].about, commits[index:]
        if not about.ended or (found.authored, found.state) == (seconds_of(about.ended), state_of(about)):
            return rest
        # The job was resumed since. Its old commit can be the base unless others' changes lie beneath that.
        return [(first[0], found.id if _is_only_ours(git, work, found.id) else first[1]), *rest]
    # The messages may have been rewritten. A commit is held all the same if applying it again changes nothing.
    for index, (each, _) in reversed(list(enumerate(commits))):
        if _merged_tree(git, commits[0][1], tip, each.commit.id) == _tree_of(git, tip):
            return commits[index + 1 :]
    raise BadInput(f'the branch "{name}" holds none of the work that job {work.job} builds on: give another --branch')


def _newest_held(git: Git, work: JobCommits, *revisions: str) -> tuple[int, MarkedCommit] | None:
    """Return the place in `work.of_jobs` of the last job that these revisions hold, and its newest commit there."""
    marked = marked_commits(git, *revisions, *([f"^{work.parent}"] if work.parent else []))
    for index, each in reversed(list(enumerate(work.of_jobs))):
        for found in marked:
            if found.job == each.about.job and (found.state.partition(", landed by job ")[2] or None) == (
                each.about.landed_by
            ):
                return index, found
    return None


def _is_only_ours(git: Git, work: JobCommits, commit: str) -> bool:
    revisions = [commit, *([f"^{work.parent}"] if work.parent else [])]
    ours = {found.id for found in marked_commits(git, *revisions) if found.job in work.jobs}
    return int(git.line("rev-list", "--count", *revisions, "--")) == len(ours) + bool(work.uncommitted)


def _merged_tree(git: Git, base: str | None, ours: str, theirs: str) -> str | list[str]:
    """Return the tree of a three-way merge, or the paths that conflict."""
    # Before version 2.40 git cannot be told the base, so each side is made a child of it.
    sides = [_copy(git, theirs, _tree_of(git, side), base) for side in (ours, theirs)]
    options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z")
    try:
        return git.records("merge-tree", *options, *sides)[0]
    except GitFailed as error:
        if not error.output:
            raise BadInput(f"adding to a branch that has other commits needs git 2.38 or later: {error}") from None
        return decode_path(error.output).split("\0")[1:-1]


def _copy(git: Git, commit: str, tree: str, parent: str | None) -> str:
    """Write a commit with the author, the time and the message of this one."""
    original = git.run("cat-file", "commit", commit)
    start = f"tree {tree}\n" + (f"parent {parent}\n" if parent else "")
    content = start.encode() + original[original.index(b"\nauthor ") + 1 :]
    return git.line("hash-object", "-t", "commit", "-w", "--stdin", send=content)


def _tree_of(git: Git, commit: str) -> str:
    return git.line("rev-parse", f"{commit}^{{tree}}")
