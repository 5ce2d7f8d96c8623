import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meanfield as mf
from meanfield.compute import launch, threads
from meanfield.compute.threads import shares, side_by_side, thread_count


def meet(count):
    """Returns only if `count` items really run at once."""
    barrier = threading.Barrier(count, timeout=20)
    return side_by_side(lambda item: (barrier.wait(), item)[1], range(count), count)


def test_items_run_at_once_and_come_back_in_order():
    assert meet(3) == [0, 1, 2]
    before = threading.active_count()
    for _ in range(200):
        assert side_by_side(lambda k: sum(side_by_side(abs, [k, -k], 3)), range(5), 3) == [0, 2, 4, 6, 8]
    assert threading.active_count() == before


def test_blas_has_one_thread_in_each_of_ours_and_gets_its_own_back():
    code = """
import threading, numpy, threadpoolctl
from meanfield.compute.threads import side_by_side, using_threads
libraries, barrier = threadpoolctl.ThreadpoolController(), threading.Barrier(2, timeout=20)
most = lambda: max(library["num_threads"] for library in libraries.info())
both = lambda: side_by_side(lambda _: (barrier.wait(), most())[1], range(2), 2)
with using_threads(2):
    print(*both())
print(*both(), most())
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == ["1", "1", "1", "1", "2"]


def test_an_error_on_any_thread_reaches_the_caller_under_its_numpy_settings():
    barrier = threading.Barrier(2, timeout=20)

    def divide(_):
        barrier.wait()
        return np.ones(1) / (threading.current_thread() is threading.main_thread())

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        side_by_side(divide, range(2), 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_defaults_to_one_thread_and_can_still_use_more(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    meet(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply(thread_count), pool.apply(meet, [2])) == (1, [0, 1])


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "64"}, 8),
        ({"OMP_NUM_THREADS": "many"}, 8),
        ({"PMI_SIZE": "2"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "4"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "4321"}, 8),
    ],
)
def test_the_default_count(settings, count, monkeypatch):
    monkeypatch.setattr(os, "environ", settings)
    monkeypatch.setattr(threads, "cores", lambda: 8)
    assert (thread_count(), thread_count(5)) == (count, 5)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_heeds_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("settings", "alone"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}, True),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2"}, False),
        ({"SLURM_PTY_PORT": "4321", "OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"}, False),
    ],
)
def test_only_slurms_first_task_may_find_itself_alone(settings, alone, monkeypatch):
    monkeypatch.setattr(os, "environ", settings)
    assert launch.may_be_alone() == alone


@pytest.mark.parametrize("asked", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_count_is_refused(asked):
    with pytest.raises(mf.InputError, match="threads"):
        thread_count(asked)


@given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 16))
def test_shares_cover_every_item_once(count, parts, multiple):
    pieces = shares(count, parts, multiple)
    assert [item for piece in pieces for item in range(count)[piece]] == list(range(count))
    assert len(pieces) == min(parts, -(-count // multiple))
    assert all(piece.start % multiple == 0 for piece in pieces)
