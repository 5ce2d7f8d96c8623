"""The time left, against a clock that the test drives."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from meanfield.runs import progress
from meanfield.runs.progress import Countdown, showing_progress


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def play(display, clock, tasks, slowness):
    """Run `tasks`, in nominal seconds, on a machine of that `slowness`. Returns rows of (time, done, left)."""
    rows = []
    for k, seconds in enumerate(tasks):
        display.expect(seconds, sum(tasks[k + 1 :]))
        for fraction in np.linspace(0.01, 1, 100):
            clock.now += seconds * slowness / 100
            display.progress(f"task {k}", fraction)
            rows.append((clock.now, display.done, display.left))
    return np.array(rows)


@pytest.mark.parametrize("slowness", [0.3, 1, 4])
def test_the_time_left_covers_all_tasks_at_the_machines_own_pace(slowness):
    clock = Clock()
    display = Countdown(clock)
    clock.now += 30  # compiling, which says nothing of the pace
    time, done, left = play(display, clock, [10, 2, 2, 60, 20], slowness).T
    settled = (time > 30 + 8 * slowness) & (time < time[-1] - 2)
    np.testing.assert_allclose(left[settled], time[-1] - time[settled], rtol=0.35)
    np.testing.assert_allclose(done[settled], time[settled] / time[-1], atol=0.06)


def test_a_task_that_was_not_announced_is_timed_by_itself_and_reserved_work_is_added():
    clock = Clock()
    display = Countdown(clock)
    with display.followed_by(2), display.followed_by(3):
        for fraction in np.linspace(0, 0.5, 51):
            clock.now += 1
            display.progress("task", fraction)
    assert display.left == pytest.approx(50 + 5, rel=0.01)


def test_a_terminal_gets_one_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress() as display:
        display.clock = clock = Clock()
        clock.now = display.started
        play(display, clock, [4, 4], 1)
        assert len(display.bar.tasks) == 1
    assert "about 0:00:06 left  task 0" in screen.getvalue()


def test_a_notebook_gets_one_output_that_is_updated(monkeypatch):
    shown, updates = [], []

    def display_output(bundle, **_):
        shown.append(bundle)
        return SimpleNamespace(update=lambda bundle, **_: updates.append(bundle["text/html"]))

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display_output))
    with showing_progress(in_logs=False) as display:
        assert isinstance(display, progress.NotebookBar)
        display.clock = clock = Clock()
        clock.now = display.started
        play(display, clock, [4, 4], 1)
    assert len(shown) == 1 and "<progress" in updates[0] and updates[-1] == ""
