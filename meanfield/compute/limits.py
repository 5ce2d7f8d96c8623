"""The cores and the memory that the system grants this process, which a scheduler or a container may cut down."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quotas = [*_granted("", "cpu.max"), *_granted("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min(counts + [math.ceil(quota / period) for quota, period in quotas])


def node_memory() -> int:
    """The bytes that all ranks on this node share."""
    grants = [*_granted("", "memory.max"), *_granted("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(size for (size,) in grants)])


def process_memory() -> float:
    """The bytes that `ulimit -v` and `ulimit -d` allow this process."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=math.inf)


def _granted(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of the process's control groups and their ancestors that sets them."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = {Path(line.split(":", 2)[2].lstrip("/")) for line in lines}
    for level in {level for group in groups for level in (group, *group.parents)}:
        try:
            words = " ".join(Path("/sys/fs/cgroup", controller, level, file).read_text() for file in files).split()
        except OSError:
            continue
        if words and all(word.isdigit() for word in words):  # no limit reads "max" or -1
            yield [int(word) for word in words]
