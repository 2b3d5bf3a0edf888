"""Finds tracked files that `git status` does not look at: skip-worktree, assume-unchanged and sparse checkouts."""

import os
from typing import NamedTuple

from landlordd.client.git.command import GITLINK, Git
from landlordd.spec.paths import LINK, encode_path

_PATHS_PER_COMMAND = 50


class HiddenChanges(NamedTuple):
    """These are the tracked files that were edited or are absent without `git status` showing it."""

    edited: list[str]
    absent: list[str]


def hidden_changes(git: Git) -> HiddenChanges:
    oids, absent = {}, []
    for record in git.records("ls-files", "-z", "-v", "--stage"):
        facts, _, path = record.partition("\t")
        tag, mode, oid, _ = facts.split()
        if tag != "S" and not tag.islower():
            continue
        place = os.fsencode(git.folder) + b"/" + encode_path(path)
        if not os.path.lexists(place):
            absent.append(path)
        elif int(mode, 8) not in (LINK, GITLINK) and os.path.isfile(place):
            oids[path] = oid
    paths, found = list(oids), []
    for first in range(0, len(paths), _PATHS_PER_COMMAND):
        found += git.line("hash-object", "--", *map(encode_path, paths[first : first + _PATHS_PER_COMMAND])).split()
    return HiddenChanges([path for path, oid in zip(paths, found, strict=True) if oid != oids[path]], absent)
