"""What Linux's control groups, of version 1 or 2, allow this process. Elsewhere there is no limit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_limit() -> float:
    """The tightest CPU quota, in whole cores."""
    quotas = _settings("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min((math.ceil(quota / period) for quota, period in quotas if quota > 0), default=math.inf)


def memory_limit() -> float:
    """The tightest limit on memory, in bytes."""
    return min((limit for (limit,) in _settings("memory", ["memory.limit_in_bytes"], ["memory.max"])), default=math.inf)


def _settings(controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's group and each one above it."""
    for line in MEMBERSHIP.read_text(errors="surrogateescape").splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own, files = Path(group.lstrip("/")), version_1 if controllers else version_2
        for folder in (own, *own.parents):
            # No file, or the word "max", means no limit at this level.
            with suppress(OSError, ValueError):
                yield [int(word) for name in files for word in (ROOT / controllers / folder / name).read_text().split()]
