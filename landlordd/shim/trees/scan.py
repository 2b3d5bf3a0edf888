"""Finds how the work dir differs from what it was filled with. The tenant's .git has no say."""

from __future__ import annotations

import os
import stat

from landlordd.shim.streams import ServiceError
from landlordd.shim.trees import disk, ignore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from landlordd.shim.trees.disk import Baseline

# What becomes of a path that is not tracked.
_KEEP, _REPORT, _DROP = range(3)

_MAX_REPORTED = 50
_MAX_REPORTED_PER_FOLDER = 5
_MAX_GITIGNORE_BYTES = 1024 * 1024
# Nobody is surprised that these are ignored.
_BUILD_FOLDERS = ("build", "dist", "target", "coverage", "htmlcov")
_BUILD_ENDINGS = (".o", ".so", ".class")


class _Folder:
    """This is a folder in a scan.

    Its ignore rules are read only once they are needed, which in most folders is never.
    """

    def __init__(self, parent: _Folder | None, path: str) -> None:
        self.parent = parent
        self.path = path
        self.prefix = f"{path}/" if path else ""
        self.depth: int = parent.depth + 1 if parent else 0
        self.fate: int | None = None if parent else _KEEP
        self._rules: list[ignore.Rule] | None = None

    def ignores(self, path: str, name: str, is_folder: bool) -> bool | None:
        """Returns None if no .gitignore has a rule for the path."""
        if self._rules is None:
            self._rules = _read_rules(f"{self.prefix}.gitignore")
        relative = path[len(self.prefix) :]
        for rule in self._rules:
            if rule.matches(relative, name, is_folder):
                return rule.ignores
        return self.parent.ignores(path, name, is_folder) if self.parent else None


def _read_rules(path: str) -> list[ignore.Rule]:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return []
    if not stat.S_ISREG(found.st_mode):
        return []
    if found.st_size > _MAX_GITIGNORE_BYTES:
        raise ServiceError(f"{path} is larger than 1 MiB")
    return ignore.parse(b"".join(disk.content(path, found)))


class Scan:
    """A scan is one walk of the work dir, and the differences from its baseline that the walk found."""

    def __init__(self, baseline: Baseline, max_files: int, max_depth: int, only: list[str] | None = None) -> None:
        """With `only`, it looks at those paths and beneath them. The folders that hold them must be tracked."""
        self._baseline = baseline
        self._max_files = max_files
        self._max_depth = max_depth
        self._made = set(baseline.made)
        self._tracked_folders = disk.folders_of([*baseline.tracked, *(only or ())])
        self.missing = set(baseline.tracked)
        self.candidates: dict[str, os.stat_result] = {}
        """These files are new or may have changed. The scan stops once there are too many."""
        self.left_out: list[str] = []
        if only is None:
            self._visit(_Folder(None, ""), os.stat("."))
        else:
            self._visit_only(only)

    def _visit_only(self, paths: list[str]) -> None:
        folders = {"": _Folder(None, "")}
        for path in sorted(disk.folders_of(paths)):
            folders[path] = _Folder(folders[path.rpartition("/")[0]], path)
        for path in paths:
            parent, _, name = path.rpartition("/")
            found = disk.status_of(path)
            if found:
                self._visit_entry(folders[parent], name, found)

    def _visit(self, folder: _Folder, found: os.stat_result) -> None:
        entries = disk.list_folder(folder.path or ".", found)
        if folder.path and folder.path not in self._tracked_folders:
            if any(entry.name in ignore.CACHE_MARKS for entry in entries):
                return
            if folder.depth >= self._max_depth:
                raise ServiceError(f"the folder {folder.path[:100]}… is nested more than {self._max_depth} deep")
        for entry in entries:
            self._visit_entry(folder, entry.name, entry.stat(follow_symlinks=False))

    def _visit_entry(self, folder: _Folder, name: str, found: os.stat_result) -> None:
        path, baseline = folder.prefix + name, self._baseline
        if baseline.signatures.get(path) == disk.signature(found) and found.st_ctime_ns < baseline.filled_at:
            self.missing.remove(path)
        elif name == ".git" or len(self.candidates) > self._max_files:
            return
        elif stat.S_ISDIR(found.st_mode):
            self._visit_subfolder(_Folder(folder, path), found)
        elif disk.git_mode(found):
            self._visit_file(folder, path, found)

    def _visit_subfolder(self, folder: _Folder, found: os.stat_result) -> None:
        if folder.path in self._tracked_folders or self._fate(folder) == _KEEP:
            self._visit(folder, found)
        elif self._fate(folder) == _REPORT:
            self._sample(folder.path, found, min(_MAX_REPORTED, len(self.left_out) + _MAX_REPORTED_PER_FOLDER))

    def _visit_file(self, folder: _Folder, path: str, found: os.stat_result) -> None:
        fate = _KEEP if path in self.missing else self._judge(folder, path, is_folder=False)
        if path in self._made and path not in self.missing:
            # It stays out whatever the patterns say, but an edit that is lost should not go unnoticed.
            edited = 0 < self._baseline.filled_at < found.st_ctime_ns
            fate = _REPORT if edited and fate == _KEEP else _DROP
        if fate == _KEEP:
            self.missing.discard(path)
            self.candidates[path] = found
        elif fate == _REPORT and len(self.left_out) < _MAX_REPORTED:
            self.left_out.append(path)

    def _fate(self, folder: _Folder) -> int:
        if folder.fate is None and folder.parent:
            made = folder.path in self._made
            folder.fate = _DROP if made else self._judge(folder.parent, folder.path, is_folder=True)
            if folder.fate == _DROP and not made and folder.path in self._tracked_folders:
                folder.fate = _REPORT
        return folder.fate or _KEEP

    def _judge(self, folder: _Folder, path: str, *, is_folder: bool) -> int:
        name = path[len(folder.prefix) :]
        inherited = self._fate(folder)
        if inherited == _DROP or path == ignore.OWN_FOLDER:
            return _DROP
        ignored = True if inherited == _REPORT else folder.ignores(path, name, is_folder)
        if ignored is None:
            return _DROP if ignore.is_cache(name) else _KEEP
        return _KEEP if not ignored else _DROP if _is_expected(path, name) else _REPORT

    def _sample(self, folder: str, found: os.stat_result, limit: int) -> None:
        """Name a few of the files in an ignored folder."""
        entries = disk.list_folder(folder, found) if folder.count("/") < 20 else []
        if any(entry.name in ignore.CACHE_MARKS for entry in entries):
            return
        for entry in sorted(entries, key=lambda entry: entry.name):
            if len(self.left_out) >= limit:
                return
            if entry.path in self._made or entry.name == ".git" or _is_expected(entry.path, entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                self._sample(entry.path, entry.stat(follow_symlinks=False), limit)
            else:
                self.left_out.append(entry.path)


def _is_expected(path: str, name: str) -> bool:
    is_top_log = path == name and name.endswith(".log")  # Further down it may be a test's data.
    return ignore.is_cache(name) or path in _BUILD_FOLDERS or name.endswith(_BUILD_ENDINGS) or is_top_log
