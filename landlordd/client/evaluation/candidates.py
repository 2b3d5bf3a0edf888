"""Finds the commits that could become tasks, by what they change. No container is needed for that."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from landlordd.client.evaluation.repository import ChangedPath, TaskRepository
from landlordd.client.git.command import GITLINK
from landlordd.spec.commands import paths_named
from landlordd.spec.filestream import DELETED
from landlordd.spec.patterns import matcher, setup_input_matcher
from landlordd.spec.testfiles import changes_test_settings, is_check_script, is_test_file, may_hold_test_settings
from landlordd.spec.text import scrub

MAX_FILES = 50
_PROSE = re.compile(
    r"docs?/.*|(?:.*/)?(?:[^/]*\.(?:md|rst|adoc)|(?:CHANGE(?:S|LOG)|NEWS|HISTORY|AUTHORS|README|LICENSE)(?:\.txt)?)",
    re.DOTALL,
)
_CI = re.compile(r"(?:\.github|\.circleci|\.buildkite|\.ci)/.*|\.gitlab-ci\.yml|\.travis\.yml|tox\.ini", re.DOTALL)
_TRAILER = re.compile(
    r"^(?:[\w-]+-by|Change-Id|Cc): .*$|^\(cherry picked from commit \w+\)$", re.MULTILINE | re.IGNORECASE
)
_MERGE_SUBJECT = re.compile(r"\AMerge (?:pull request|branch|remote-tracking branch) .*")


@dataclass(frozen=True)
class Candidate:
    """A candidate is a commit that changes both code and tests."""

    commit: str
    start: str
    """This is its first parent."""
    message: str
    tests: list[ChangedPath]
    """These are its changes to tests and to their configuration."""
    code: list[ChangedPath]


class Candidates:
    """This goes through a history, newest first. `fields` are the job fields that say what a test is."""

    def __init__(self, repository: TaskRepository, fields: dict[str, Any], tasks_folder: Path) -> None:
        self.passed_over: Counter[str] = Counter()
        """This counts the commits that are no candidates, by the reason."""
        self._repository = repository
        self._fields = fields
        self._is_listed = matcher(fields["tests"]) if fields.get("tests") else None
        self._named = paths_named(fields.get("verify") or "")
        self._tasks_folder = repository.relative(tasks_folder)
        self._split = cache(self._split_changes)

    def before(self, newest: str) -> Iterator[Candidate]:
        git = self._repository.git
        listed = git.line("rev-list", "--date-order", "--parents", newest).splitlines()
        parents = {commit: others for commit, *others in map(str.split, listed)}
        main_line = set(git.line("rev-list", "--first-parent", newest).split())
        inside = set(git.line("rev-list", "--full-history", newest, "--", ".").split()) if git.subfolder else parents
        for commit in (each for each in parents if each in inside):
            if not parents[commit]:
                why = "no earlier commit to start from"
            elif len(parents[commit]) > 1 and not (commit in main_line and self._is_one_change(commit, parents)):
                why = "a merge of commits that are tried by themselves"
            else:
                why = self._why_not(parents[commit][0], commit)
            if why:
                self.passed_over[why] += 1
            else:
                start = parents[commit][0]
                yield Candidate(commit, start, self._message(start, commit), *self._split(start, commit))

    def setup_commits(self, start: str) -> list[str]:
        """Return the commits on which to try `setup` for this one. The first is shared most, and the last is its own.

        `setup_inputs` was written for today's files, and an older commit may have had other manifests.
        """
        if not (command := self._fields.get("setup")):
            return [start]
        paths = self._repository.paths(start)
        inputs = list(filter(setup_input_matcher(command, self._fields.get("setup_inputs", [])), paths))
        usual = list(filter(setup_input_matcher(command, []), paths))
        shared = (self._unchanged_since(start, each) for each in (inputs, [*inputs, *usual]))
        return list(dict.fromkeys([*shared, start]))

    def _unchanged_since(self, start: str, paths: Sequence[str]) -> str:
        """Return the oldest commit from which on these files were as they are in this one."""
        if paths:
            return self._repository.last_change(start, paths) or start
        return self._repository.git.line("rev-list", "--first-parent", start, "--", ".").rpartition("\n")[2] or start

    def _is_one_change(self, merge: str, parents: dict[str, list[str]]) -> bool:
        """A merge stands for its branch if the tests and the code came in separate commits."""
        merged = self._repository.git.line("rev-list", "--no-merges", f"{parents[merge][0]}..{merge}").split()
        return all(not parents[each] or self._why_not(parents[each][0], each) for each in merged)

    def _why_not(self, start: str, commit: str) -> str:
        tests, code = self._split(start, commit)
        if not any(each.new_mode != DELETED and not _is_configuration(each.path) for each in tests):
            return "no test changed"
        if all(_PROSE.fullmatch(each.path) for each in code):
            return "no code changed"
        if len(tests) + len(code) > MAX_FILES:
            return f"more than {MAX_FILES} files changed"
        if any(GITLINK in (each.old_mode, each.new_mode) for each in (*tests, *code)):
            return "a submodule changed"
        if self._repository.git.subfolder and not self._repository.paths(start):
            return "no earlier commit to start from"
        return ""

    def _split_changes(self, start: str, commit: str) -> tuple[list[ChangedPath], list[ChangedPath]]:
        changes = self._repository.changed(start, commit)
        changes = [each for each in changes if not each.path.startswith(f"{self._tasks_folder or ''}/")]
        tests = [each for each in changes if self._is_about_tests(each.path, start, commit)]
        return tests, sorted(set(changes) - set(tests))

    def _is_about_tests(self, path: str, start: str, commit: str) -> bool:
        if self._is_listed:
            return self._is_listed(scrub(path))
        if is_test_file(path) or (path in self._named and is_check_script(path)):
            return True
        read = self._repository.read
        return may_hold_test_settings(path) and changes_test_settings(path, read(start, path), read(commit, path))

    def _message(self, start: str, commit: str) -> str:
        """A merge's own message says little, so those of its commits follow it."""
        options = ("-z", "--format=%B", "--no-show-signature", "--encoding=UTF-8", f"--max-count={MAX_FILES}")
        own, *merged = self._repository.git.records("log", *options, "--topo-order", f"{start}..{commit}")
        return _joined([own, *reversed(merged)])


def _is_configuration(path: str) -> bool:
    return may_hold_test_settings(path) or bool(_CI.fullmatch(path))


def _joined(messages: Sequence[str]) -> str:
    texts = (_TRAILER.sub("", _MERGE_SUBJECT.sub("", each.replace("\r\n", "\n"))).strip() for each in messages)
    message: str = scrub("\n\n".join(dict.fromkeys(filter(None, texts))))
    return message
