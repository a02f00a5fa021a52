"""Refusing, before any work, a request that memory cannot hold."""

import os
import resource
from pathlib import Path

from hbfast.runtime import cgroups
from hbfast.runtime.threads import resolve_threads

STATUS = Path("/proc/self/status")
TRIFLE = 1e7  # bytes, for which reading the limits would take longer than the work
THREAD_SPACE = 150e6
CAPS = [("ulimit -v", resource.RLIMIT_AS, "VmSize"), ("ulimit -d", resource.RLIMIT_DATA, "VmData")]


def require_memory(n_bytes: float, request: str, advice: str) -> None:
    if n_bytes < TRIFLE:
        return
    free, limit = min(_room())
    if n_bytes > free:
        raise ValueError(
            f"{request} would need about {_in_words(n_bytes)} of memory, and {limit} leaves {_in_words(free)}. {advice}"
        )


def _room() -> list[tuple[float, str]]:
    """Each limit, less what this process has already used of it. Cached files give way, and do not count."""
    lines = map(str.split, STATUS.read_text(errors="replace").splitlines() if STATUS.exists() else [])
    used = {words[0].rstrip(":"): 1024 * int(words[1]) for words in lines if words[-1] == "kB"}
    # A thread reserves addresses for its stack, its heap and BLAS's buffers, which only the ulimits count.
    reserved = THREAD_SPACE * min(resolve_threads(None), 4)
    limits = [
        ("this machine", os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "RssAnon"),
        ("the limit of this job or container (its cgroup)", cgroups.memory_limit(), "RssAnon"),
    ]
    for name, kind, use in CAPS:
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append((name, cap - reserved, use))
    return [(max(0, most - used.get(use, 0)), name) for name, most, use in limits]


def _in_words(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.{0 if n_bytes >= 1e10 else 2}f} GB"
