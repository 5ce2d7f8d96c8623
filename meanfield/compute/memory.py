"""The memory that a job may use."""

import math
import platform
from pathlib import Path

import psutil

from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError

_USABLE = 0.85
_RANK_BYTES = 300e6  # the interpreter and its libraries


def memory_limit(ranks: Ranks) -> float:
    """The bytes that the whole job may give to arrays. Collective."""
    nodes = dict(ranks.gather((platform.node(), _node_memory())))
    return _USABLE * sum(nodes.values()) - _RANK_BYTES * ranks.size


def require_memory(needed: float, what: str, remedy: str, ranks: Ranks) -> None:
    """Refuse a job that cannot fit. Collective."""
    if needed > (limit := memory_limit(ranks)):
        enough = math.ceil(needed * ranks.size / limit)
        raise InputError(
            f"{what} needs about {gigabytes(needed)}, and this job has {gigabytes(limit)}. Run it on at least "
            f"{enough:,} ranks with {gigabytes(limit / ranks.size)} each, on more nodes, or {remedy}."
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size > 1e8 else f"{math.ceil(size / 1e6)} MB"


def _node_memory() -> float:
    """The node's memory, or the smaller share that a scheduler or container grants through a control group."""
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            for file in (f"/sys/fs/cgroup/{level}/memory.max", f"/sys/fs/cgroup/memory/{level}/memory.limit_in_bytes"):
                if Path(file).exists() and (text := Path(file).read_text().strip()).isdigit():
                    limits.append(int(text))
    return min(limits)
