"""The memory that a job may use."""

import math
import platform

from meanfield.compute.limits import node_memory, process_memory
from meanfield.compute.ranks import Ranks
from meanfield.errors import InputError

_USABLE = 0.85  # of the memory: the rest is for the system, and for arrays that no estimate counts
_LEAST = 50e6  # a job that has started at all has room for a small problem
_RANK_BYTES = 300e6  # the interpreter and its libraries
_RANK_ADDRESSES = 1.5e9  # the address space that they and the threads' stacks reserve, mostly without using it


def memory_limit(ranks: Ranks) -> float:
    """The bytes that the whole job may give to arrays. Collective."""
    nodes = dict(ranks.gather((platform.node(), node_memory())))
    addressable = _USABLE * min(ranks.gather(process_memory()))
    by_process = max(addressable - _RANK_ADDRESSES, addressable / 4) * ranks.size
    return min(max(_USABLE * sum(nodes.values()) - _RANK_BYTES * ranks.size, _LEAST), by_process)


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
