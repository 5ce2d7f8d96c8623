"""What a job may spend."""

import math
import platform
from pathlib import Path

import psutil

from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.solvers.team import Team

# Work is counted, not timed, so that a solve makes the same choices on every machine. These rates turn counts
# into the nominal seconds of `solve.budget`.
PAIRS_PER_SECOND = 900e6
UNKNOWNS_PER_SECOND = 300e6
SECONDS_PER_STAGE = 6e-5

_USABLE = 0.85
_RANK_BYTES = 300e6  # the interpreter and its libraries


def stage_seconds(problem: Problem, neurons: int) -> float:
    """Nominal seconds for one evaluation of a cloud's velocity."""
    per_neuron = problem.process.size * (1 + problem.dimension / 15) + 4 * problem.dimension
    return neurons * per_neuron / PAIRS_PER_SECOND + SECONDS_PER_STAGE


def memory_limit(team: Team) -> float:
    """The bytes that the whole job may give to arrays. Collective."""
    nodes = dict(team.gather((platform.node(), _node_memory())))
    return _USABLE * sum(nodes.values()) - _RANK_BYTES * team.size


def require_memory(needed: float, what: str, remedy: str, team: Team) -> None:
    """Refuse a job that cannot fit. Collective."""
    if needed > (limit := memory_limit(team)):
        ranks = math.ceil(needed * team.size / limit)
        raise InputError(
            f"{what} needs about {gigabytes(needed)}, and this job has {gigabytes(limit)}. Run it on at least "
            f"{ranks:,} ranks with {gigabytes(limit / team.size)} each, on more nodes, or {remedy}."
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
