"""Compares the contents of single files, and writes conflict markers, with libgit2.

It is handed bytes and never a repository, so no configuration, attribute or driver has a say. The calls go through
ctypes to the libgit2 that pygit2 has loaded, because pygit2's own diff holds the GIL for as long as it runs, and
its merge reads only from an object store on disk.
"""

import ctypes
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import Structure, byref, c_char, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import NamedTuple

from pygit2 import _pygit2
from pygit2.enums import DiffOption

MAX_TEXT_BYTES = 16 * 2**20
_BODY = re.compile(rb"^(?:@@ |GIT binary patch$)", re.MULTILINE)
_STRUCT_VERSION = 1

_libgit2 = ctypes.CDLL(_pygit2.__file__)


class Hunk(NamedTuple):
    """A Hunk is a run of old lines and the new lines that replace it, both numbered from 0."""

    old: range
    new: range


class _DiffOptions(Structure):
    """This is the start of a `git_diff_options`, with ample room for the fields that keep their defaults."""

    _fields_ = (
        ("version", c_uint),
        ("flags", c_uint),
        ("ignore_submodules", c_int),
        ("pathspec_and_callbacks", c_void_p * 5),
        ("context_lines", c_uint),
        ("rest", c_void_p * 64),
    )


class _DiffHunk(Structure):
    """This is the start of a `git_diff_hunk`."""

    _fields_ = (("old_start", c_int), ("old_lines", c_int), ("new_start", c_int), ("new_lines", c_int))


class _Buffer(Structure):
    """This is a `git_buf`."""

    _fields_ = (("ptr", ctypes.POINTER(c_char)), ("reserved", c_size_t), ("size", c_size_t))


class _MergeInput(Structure):
    """This is a `git_merge_file_input`."""

    _fields_ = (("version", c_uint), ("ptr", c_char_p), ("size", c_size_t), ("path", c_char_p), ("mode", c_uint))


class _MergeOutput(Structure):
    """This is a `git_merge_file_result`."""

    _fields_ = (
        ("automergeable", c_uint),
        ("path", c_char_p),
        ("mode", c_uint),
        ("ptr", ctypes.POINTER(c_char)),
        ("size", c_size_t),
    )


def is_text(content: bytes) -> bool:
    return len(content) <= MAX_TEXT_BYTES and b"\0" not in content


def hunks(old: bytes, new: bytes, *, binary: bool) -> bytes:
    """Return what follows a file's header in a patch."""
    flags = DiffOption.FORCE_BINARY | DiffOption.SHOW_BINARY if binary else DiffOption.FORCE_TEXT
    buffer = _Buffer()
    with _patch(old, new, flags) as patch:
        try:
            _call("git_patch_to_buf", byref(buffer), patch)
            text = ctypes.string_at(buffer.ptr, buffer.size)
        finally:
            _libgit2.git_buf_dispose(byref(buffer))
    body = _BODY.search(text)
    return text[body.start() :] if body else b""


def count_lines(old: bytes, new: bytes) -> tuple[int, int]:
    """Insertions and deletions."""
    insertions, deletions = c_size_t(), c_size_t()
    with _patch(old, new, DiffOption.FORCE_TEXT) as patch:
        _call("git_patch_line_stats", None, byref(insertions), byref(deletions), patch)
    return insertions.value, deletions.value


def myers_diff(old: bytes, new: bytes) -> Iterator[Hunk]:
    """Yield what changed, in order, by git's default diff."""
    with _patch(old, new, DiffOption.FORCE_TEXT, context_lines=0) as patch:
        hunk = ctypes.POINTER(_DiffHunk)()
        for number in range(_libgit2.git_patch_num_hunks(patch)):
            _call("git_patch_get_hunk", byref(hunk), None, patch, c_size_t(number))
            found = hunk.contents
            yield Hunk(_line_range(found.old_start, found.old_lines), _line_range(found.new_start, found.new_lines))


def _line_range(start: int, count: int) -> range:
    """A patch counts lines from 1, and names an empty range by the line before it."""
    return range(start - 1, start - 1 + count) if count else range(start, start)


def conflict_markers(ours: bytes, theirs: bytes, label: str) -> bytes:
    """Two texts as one, with markers wherever they differ. `label` names their side."""
    # Both sides replace a line that neither can hold. With its CRLF, the markers take the sides' line ending.
    base = hashlib.sha256(ours + theirs).hexdigest().encode() + b"\r\n"
    earlier = f"before {label}"
    sides = [
        _MergeInput(_STRUCT_VERSION, text, len(text), name.encode(), 0)
        for name, text in ((earlier, base), (earlier, ours), (label, theirs))
    ]
    merged = _MergeOutput()
    try:
        _call("git_merge_file", byref(merged), *map(byref, sides), None)
        return ctypes.string_at(merged.ptr, merged.size)
    finally:
        _libgit2.git_merge_file_result_free(byref(merged))


@contextmanager
def _patch(old: bytes, new: bytes, flags: int, context_lines: int = 3) -> Iterator[c_void_p]:
    options, patch = _DiffOptions(), c_void_p()
    _call("git_diff_options_init", byref(options), _STRUCT_VERSION)
    options.flags, options.context_lines = flags, context_lines
    sides = old, c_size_t(len(old)), None, new, c_size_t(len(new)), None
    try:
        _call("git_patch_from_buffers", byref(patch), *sides, byref(options))
        yield patch
    finally:
        _libgit2.git_patch_free(patch)


def _call(function: str, *arguments: object) -> None:
    # These functions touch no file and get no input that they could refuse, so only an allocation can fail.
    if getattr(_libgit2, function)(*arguments) < 0:
        raise MemoryError(f"libgit2's {function} failed")
