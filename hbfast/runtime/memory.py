"""Refusing, before any work, a request that memory cannot hold."""

import os


def require_memory(n_bytes: float, request: str, advice: str) -> None:
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if n_bytes > available:
        raise ValueError(
            f"{request} would need about {n_bytes / 1e9:,.0f} GB of memory, "
            f"and this machine has {available / 1e9:,.0f} GB. {advice}"
        )
