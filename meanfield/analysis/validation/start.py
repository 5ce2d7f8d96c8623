"""Test a run's first frame against the initial law."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from meanfield.analysis.validation.replay.fresh import fresh_frames
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.arrays import Array
from meanfield.model.initial import InitialLaw
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run

LEVEL = 0.005  # the share of correct starts that are refused
_LATE_RUNS = 16
_NORMAL = np.linspace(-6, 6, 1201)


@dataclass(frozen=True)
class Start:
    """`p` allows for the number of tests made. `wording` describes the worst of them."""

    p: float
    wording: str


def examine_start(declared: Replayer, run: Run) -> Start:
    problem = declared.problem
    tests = (
        _against_law(problem, run) + _of_the_bias(problem, run) if run.time[0] == 0 else _against_runs(declared, run)
    )
    p, wording = min(tests, key=lambda test: test[0])
    return Start(min(1.0, p * len(tests)), wording)


def visible_spread(problem: Problem, run: Run) -> float:
    """About the relative error in one parameter's initial spread that is seen nine times in ten."""
    draws = run.width // 2 if run.doubled else run.width
    return float(np.expm1((stats.norm.isf(LEVEL / (6 * problem.dimension + 6)) + 1.3) / np.sqrt(2 * draws)))


def _against_law(problem: Problem, run: Run) -> list[tuple[float, str]]:
    law, names, theta = problem.initial, problem.parameter_names, run.theta[0]
    draws = run.width // 2 if run.doubled else run.width
    levels, varies = _levels(law, theta, run.rounding), law.std > 0
    # Normal scores make the tests exact for any law. Rounding may put a neuron just outside a bounded support.
    scores = ndtri(levels.clip(edge := max(run.rounding, 1e-9), 1 - edge))
    mean, square = scores.mean(axis=0), (scores**2).mean(axis=0)
    ranks = (np.arange(run.width)[:, None] + 0.5) / run.width
    gap = np.abs(np.sort(levels, axis=0) - ranks).max(axis=0) + 0.5 / run.width
    gap -= run.rounding * (1 + np.abs(law.mean) / np.where(varies, law.std, np.inf))
    tests = []
    for j, name in enumerate(names):
        found = (
            f"At the start, {name} has mean {theta[:, j].mean():.3g} and standard deviation {theta[:, j].std():.3g}, "
            f"where the problem has {law.mean[j]:.3g} and {law.std[j]:.3g}"
        )
        tests += [
            (2 * ndtr(-abs(mean[j]) * np.sqrt(draws)), f"{found}."),
            (_chi_square(square[j], draws), f"{found}."),
            (stats.kstwobign.sf(gap[j] * np.sqrt(draws)), f"{found}, and the two laws differ in shape."),
        ]
    if len(law.components) == 1 and varies.all():  # the coordinates are independent
        ratios = theta.std(axis=0) / law.std
        for part, label in ((slice(None), "parameters"), (slice(1, None), "inner weights")):
            wording = f"At the start, the {label} are {ratios[part].mean():.3g} times as spread as the problem's."
            tests.append((_chi_square(square[part].mean(), draws * len(square[part])), wording))
        tests.append(_correlation(scores, names, draws))
    return tests


def _of_the_bias(problem: Problem, run: Run) -> list[tuple[float, str]]:
    """PyTorch draws it from within 1/√N of 0, which vanishes in the limit, so that much is granted."""
    found, declared = 0.0 if run.output_bias is None else run.output_bias[0], problem.initial_output_bias
    if abs(found - declared) <= (run.width**-0.5 + abs(declared)) * (1 + 2 * run.rounding) - abs(declared):
        return []
    return [(0.0, f"At the start, the output bias is {found:.3g}, where initial.output_bias is {declared:g}.")]


def _levels(law: InitialLaw, theta: Array, rounding: float) -> Array:
    """Each coordinate's distribution function at `theta` (N, d). On a fixed value, it is drawn from within the jump."""
    levels, within = np.zeros_like(theta), np.random.default_rng(0).random(theta.shape)
    for part in law.components:
        for j, (x, marginal) in enumerate(zip(theta.T, part.marginals, strict=True)):
            if marginal.std:
                level = ndtr(np.interp(x, marginal.from_normal(_NORMAL), _NORMAL))
            else:
                level = np.where(np.isclose(x, marginal.mean, 2 * rounding + 1e-12, 0), within[:, j], x > marginal.mean)
            levels[:, j] += part.weight * level
    return levels


def _chi_square(mean_square: float, count: int) -> float:
    return 2 * min(stats.chi2.cdf(mean_square * count, count), stats.chi2.sf(mean_square * count, count))


def _correlation(scores: Array, names: tuple[str, ...], draws: int) -> tuple[float, str]:
    unit = scores / np.linalg.norm(scores, axis=0).clip(1e-100)
    cosines = np.triu(unit.T @ unit, 1)
    i, j = np.unravel_index(np.abs(cosines).argmax(), cosines.shape)
    p = stats.beta.sf(cosines[i, j] ** 2, 0.5, max(draws - 1, 1) / 2) * len(names) * (len(names) - 1) / 2
    return p, f"At the start, {names[i]} and {names[j]} have correlation {cosines[i, j]:.2f}; the problem has none."


def _against_runs(declared: Replayer, run: Run) -> list[tuple[float, str]]:
    """A first frame after t = 0, against correct runs up to that time."""
    problem = declared.problem
    correct = np.array([fresh_frames(declared, run, run.time[:1], seed)[0] for seed in range(_LATE_RUNS)])
    correct = correct[..., : problem.dimension]
    if not np.isfinite(correct).all():
        return [(0.0, f"Correct runs diverge before the first frame at t = {run.time[0]:g}.")]
    tests = []
    for label, moment in (("mean", np.mean), ("standard deviation", np.std)):
        found, expected = moment(run.theta[0], axis=0), moment(correct, axis=1)
        # A later frame does not show whether the start was doubled, which halves the draws.
        spread = np.sqrt(2) * np.maximum(
            expected.std(axis=0, ddof=1), correct.std(axis=(0, 1)) / np.sqrt(2 * run.width)
        )
        spread += (run.rounding + 1e-12) * np.abs(found) + 1e-100  # for a parameter that is fixed and frozen
        p = 2 * stats.t.sf(np.abs(found - expected.mean(axis=0)) / spread, _LATE_RUNS - 1)
        tests += [
            (p[j], f"At t = {run.time[0]:g}, {name} has {label} {found[j]:.3g}; correct runs have {usual:.3g}.")
            for j, (name, usual) in enumerate(zip(problem.parameter_names, expected.mean(axis=0), strict=True))
        ]
    return tests
