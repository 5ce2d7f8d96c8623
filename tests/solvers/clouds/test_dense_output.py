"""Between its ends, a step of high order gives the solution to order 4, so the film needs no steps of its own."""

import numpy as np
from support import case

from meanfield.solvers.clouds.steppers import Cloud, FlowStepper
from meanfield.solvers.clouds.track import default_film_times, track
from meanfield.stepping.context import Context
from meanfield.stepping.schemes import DormandPrince


def test_the_error_within_a_step_is_of_fifth_order():
    def square(y, out):
        out[:] = y * y

    steps = np.array([0.08, 0.04, 0.02])
    errors = [DormandPrince()(square, np.ones(1), np.ones(1), h).within(0.4)[0] - 1 / (1 - 0.4 * h) for h in steps]
    assert 4.7 < np.polyfit(np.log(steps), np.log(np.abs(errors)), 1)[0] < 5.5


def test_a_film_that_is_passed_over_equals_one_that_is_landed_on():
    problem = case("ring-tanh")
    film, cloud = default_film_times(problem), Cloud.of(problem.initial.draw(256, 0))
    passed = track("", problem, FlowStepper(problem, cloud, 1e-5), Context(), film, show_neurons=True)
    saving = problem.replace(times=film)
    landed = track("", saving, FlowStepper(saving, cloud, 1e-5), Context(), film, show_neurons=True)
    assert passed.film_time == landed.film_time == film.tolist()
    np.testing.assert_allclose(passed.film_output, landed.film_output, atol=1e-4)
    np.testing.assert_allclose(passed.film_neurons, landed.film_neurons, atol=5e-3)
    assert passed.stages < 0.9 * landed.stages
