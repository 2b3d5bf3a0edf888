"""Has the C library give large buffers back to the system."""

import ctypes
import platform

from landlordd.spec.job import MiB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def return_freed_memory() -> None:
    """Left alone, glibc raises both thresholds to fit the largest file yet seen, and each thread keeps that much."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2 * MiB)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * MiB)
