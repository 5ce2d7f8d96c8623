"""Work side by side on the threads of one process. It pays for compiled kernels and NumPy, which release the lock."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits

from meanfield.compute.launch import launched_ranks
from meanfield.compute.limits import cores
from meanfield.errors import InputError

MOST_THREADS = 1024


class _Role(threading.local):
    is_sharing = False


_role = _Role()
_granted: ContextVar[int | None] = ContextVar("granted", default=None)


def thread_count(asked: int | None = None, ranks: int = 1) -> int:
    """`asked`, or by default every core that this process may use, unless other processes are likely to want them."""
    if asked is not None:
        if isinstance(asked, bool) or not isinstance(asked, Integral) or not 1 <= asked <= MOST_THREADS:
            raise InputError(f"threads is {asked!r}. Give a whole number from 1 to {MOST_THREADS:,}.")
        return int(asked)
    if granted := _granted.get():
        return granted
    if max(ranks, launched_ranks()) > 1 or multiprocessing.parent_process() is not None:
        return 1
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores(), int(setting)) if setting.isdecimal() and int(setting) else cores()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Make `count` the default within the block. Our products are too small for BLAS's threads, so it gets one."""
    token = _granted.set(count)
    try:
        with threadpool_limits(1):
            yield
    finally:
        _granted.reset(token)


def side_by_side[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """`[work(item) for item in items]`, on up to `threads` threads, of which the caller's is one.

    Each thread takes the next item when it is free. `work` must not call MPI, the display or checkpoints. BLAS, and a
    call from within `work`, use only their own thread. If any item raises, so does this, once all threads have come to
    rest.
    """
    items = list(items)
    if min(threads, len(items)) <= 1 or _role.is_sharing:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]

    def take_items() -> None:
        _role.is_sharing = True
        try:
            while task := _next_of(waiting):
                results[task[0]] = work(task[1])
        finally:
            waiting.clear()  # after an error, the other threads stop too
            _role.is_sharing = False

    # The copied context carries NumPy's error state.
    pool = _pool(threads - 1)
    with nullcontext() if _granted.get() else _libraries().limit(limits=1):
        helpers = [pool.submit(copy_context().run, take_items) for _ in range(min(threads, len(items)) - 1)]
        try:
            take_items()
        finally:
            wait(begun := [helper for helper in helpers if not helper.cancel()])
    for helper in begun:
        helper.result()
    return results


def shares(count: int, parts: int, multiple: int = 1) -> list[slice]:
    """Up to `parts` nearly equal slices of `count` items. None is empty, and each starts at a `multiple`."""
    blocks = -(-count // multiple)
    edges = [min(count, blocks * part // parts * multiple) for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]


def _next_of[T](waiting: list[T]) -> T | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    """OpenMP's count belongs to each thread, so a BLAS that is built on it would give every helper all the cores."""
    openmp = _libraries().select(user_api="openmp")
    return ThreadPoolExecutor(size, "meanfield", initializer=lambda: openmp.limit(limits=1))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child has none of its parent's threads
