"""The record of a drive, against outputs whose drive is known at every time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_simpson
from support import case

import meanfield as mf
from meanfield.passive import recorder as recording
from meanfield.passive.history import DriveHistory
from meanfield.passive.recorder import DriveRecorder, recording_stops

WALK = case("walk5")


def output(t, pace=1.0):
    return WALK.process.true_value * -np.expm1(-np.multiply.outer(t, np.arange(1, 6)) * pace / 10)


def recorded(times, problem=WALK, pace=1.0, recorder=None, renews=True):
    equation, recorder = problem.equation, recorder or DriveRecorder()
    shared = equation.start(output(times[0], pace))
    for before, time in zip([times[0], *times], times, strict=False):
        due = time >= equation.next_renewal(before)
        renewed = equation.renewed(shared, output(time, pace)) if due else shared
        recorder.add(equation, time, output(time, pace), renewed if renews else shared)
        shared = renewed
    return recorder.history()


def exact_impulse(times, drive):
    return cumulative_simpson(np.array([drive(t) for t in times]), x=times, axis=0, initial=0)


@given(st.integers(0, 1000))
def test_uneven_steps_give_the_drive_and_its_integral(seed):
    rng = np.random.default_rng(seed)
    steps = 0.25 * rng.uniform(0.2, 1, 150) * rng.choice([1, 1e-9], 150, p=[0.9, 0.1])
    history = recorded(np.append(0, steps.cumsum()))
    times = np.linspace(0, history.end, 401)
    exact = exact_impulse(times, lambda t: WALK.drive(output(t)))
    assert np.abs(history.impulse(times) - exact).sum(axis=1).max() < 2e-5
    np.testing.assert_allclose(history.at(times), [WALK.drive(output(t)) for t in times], atol=1e-4)
    assert not len(history.jumps)


def test_many_steps_take_little_room():
    assert len(recorded(np.linspace(0, 100, 3000)).edges) < 60


@pytest.mark.parametrize("renews", [True, False])
def test_renewals_are_jumps(renews):
    problem = WALK.replace(dynamics=mf.Dynamics(target_period=2.0), times=[0, 8])
    history = recorded(np.union1d([0, 2, 4, 6, 8], recording_stops(problem)), problem, renews=renews)
    assert history.jumps.tolist() == [2, 4, 6]
    held = [problem.drive.with_target(output(start)) for start in (0, 2, 4, 6)]
    exact = sum(exact_impulse(np.linspace(0, 2, 41), lambda t, k=k: held[k](output(2 * k + t)))[-1] for k in range(4))
    np.testing.assert_allclose(history.impulse(np.array([8.0]))[0], exact, atol=2e-4)
    np.testing.assert_allclose(history.at(np.array([2.0]))[0], held[1](output(2)), atol=1e-15)
    np.testing.assert_allclose(history.at(np.array([2.0]), within=(1, 2))[0], held[0](output(2)), atol=1e-15)


def test_a_record_that_would_outgrow_its_room_keeps_the_integral(monkeypatch):
    problem = WALK.replace(dynamics=mf.Dynamics(target_period=0.25), times=[0, 30])
    times = np.arange(241) / 8
    whole = recorded(times, problem)
    monkeypatch.setattr(recording, "_MOST_NUMBERS", 0)
    small = recorded(times, problem)
    assert len(small.edges) <= 33 < len(whole.edges)
    np.testing.assert_allclose(small.impulse(small.edges), whole.impulse(small.edges), atol=1e-5)


def test_a_record_can_be_continued():
    first = recorded(np.linspace(0, 10, 41))
    both = recorded(np.linspace(10, 20, 41), recorder=DriveRecorder.continuing(first))
    times = np.linspace(0, 20, 9)
    np.testing.assert_allclose(both.impulse(times), recorded(np.linspace(0, 20, 81)).impulse(times), atol=2e-5)


def test_a_mean_has_rivals_three_standard_errors_away():
    histories = [recorded(np.linspace(0, 20 + k, 60 + 7 * k), pace=pace) for k, pace in enumerate([0.9, 1.0, 1.2])]
    mean, end = DriveHistory.mean(histories), np.array([20.0])
    each = np.array([history.impulse(end)[0] for history in histories])
    assert mean.end == 20
    np.testing.assert_allclose(mean.impulse(end)[0], each.mean(axis=0), atol=1e-12)
    away = np.sqrt(np.mean([(rival.impulse(end)[0] - each.mean(axis=0)) ** 2 for rival in mean.rivals], axis=0))
    np.testing.assert_allclose(away, 3 * each.std(axis=0, ddof=1) / np.sqrt(3), rtol=1e-9)
