import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_loop import GAMMA, MU, REWARD, P, problem, train

import meanfield as mf
from meanfield import InputError
from meanfield.analysis.validation import validate


def without_step(run):
    return {key: x for key, x in run.items() if key != "step"}


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"inputs": 12}, {"frames": (0, 50)}),
        ({"alpha": 50.0}, {"doubled": True}),
        ({}, {"batch": 16}),
        ({}, {"batch": 10**6}),
        ({}, {"batch": 1, "step": 0.005, "frames": (0, 1000, 3000)}),
        ({}, {"step": 0.002, "frames": (0, 3000)}),
        ({}, {"frames": (10, 30, 60)}),
        ({}, {"frames": tuple(range(60))}),
    ],
)
def test_correct_runs_pass(shape, options):
    found = validate(problem(**shape), train(**shape, **options))
    assert (found.verdict, found.cause, found.parts_at) == ("pass", None, None)


@pytest.mark.parametrize(
    ("fault", "cause", "fitted", "words"),
    [
        ({"speed": 2}, "clock", 2, "2.0× too fast: is the loss mean(δ²)"),
        ({"speed": 1 / 128}, "clock", 1 / 128, "factor N missing"),
        ({"gamma": 0.75}, "gamma", 0.75, "γ = 0.750"),
        ({"gamma": 1.0}, "gamma", 1, "γ = 1.000"),
        ({"attached": 1}, "attached-target", None, "detach"),
        ({"law": [0.25] * 4}, "sampling-law", 0, "uniformly"),
        ({"law": MU[[2, 0, 3, 1]]}, "sampling-law", None, "not weighted by μ"),
        ({"speed": [0, 1, 1]}, "frozen-layer", None, "output layer"),
        ({"speed": [1, 0, 0]}, "frozen-layer", None, "hidden layer"),
        ({"spread": 0.6}, "initial-law", None, "At the start"),
        ({"spread": 0.4, "frames": (10, 60)}, "initial-law", None, "correct runs have"),
        ({"decay": 0.01}, "weight-decay", 0.01, "learning.decay = 0.01"),
        ({"momentum": 0.6}, "momentum", 0.6, "--momentum 0.6"),
        ({"period": 7}, "target-network", 1.4, "every 7 steps"),
        ({"speed": [2, 1, 1]}, "unknown", None, "learning.output_rate = 2 "),
        ({"speed": 2, "gamma": 0.5}, "unknown", None, "two faults"),
        ({"reward": 1.5 * REWARD}, "unknown", None, "Rewards that are 1.5 times"),
    ],
)
def test_a_fault_is_named_with_its_number(fault, cause, fitted, words):
    found = validate(problem(), train(**fault))
    assert (found.verdict, found.cause) == ("fail", cause)
    assert found.fitted == pytest.approx(fitted, rel=2e-3, abs=1e-5)
    assert words in found.message


@settings(max_examples=8)
@given(st.floats(1.05, 4), st.booleans(), st.integers(1, 4), st.booleans())
def test_any_clock_factor_is_recovered(size, fast, inputs, doubled):
    factor = size if fast else 1 / size
    found = validate(problem(inputs), train(inputs=inputs, doubled=doubled, step=0.05, speed=factor))
    assert (found.cause, found.fitted) == ("clock", pytest.approx(factor, rel=2e-3))


def test_miscounted_steps_are_a_clock_fault():
    run = train()
    found = validate(problem(), run | {"time": run["time"] / 4})
    assert (found.cause, found.fitted) == ("clock", pytest.approx(4, rel=2e-3))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"speed": 2}, "clock"), ({"attached": 1}, "attached-target"), ({"decay": 0.02}, "weight-decay")],
)
def test_faults_show_through_sampling_noise(fault, cause):
    found = validate(problem(), train(batch=32, step=0.05, frames=(0, 100, 300), **fault))
    assert (found.verdict, found.cause) == ("fail", cause)


def test_the_stated_power_is_real():
    seen = validate(problem(), train()).detectable
    assert validate(problem(), train(speed=seen["clock"] ** 1.5)).verdict != "pass"
    assert validate(problem(), train(speed=seen["clock"] ** 0.3)).verdict == "pass"
    assert validate(problem(), train(gamma=0.8 - 1.5 * seen["gamma"])).verdict != "pass"
    assert validate(problem(), train(gamma=0.8 - 0.3 * seen["gamma"])).verdict == "pass"


def test_a_run_without_its_step_is_held_to_the_flow():
    fine = {"step": 0.01, "frames": (0, 400, 1200)}
    assert validate(problem(), without_step(train(**fine))).verdict == "pass"
    assert validate(problem(), without_step(train(**fine, speed=2))).cause == "clock"
    coarse = validate(problem(), without_step(train(step=1.0, frames=(0, 4, 12))))
    assert (coarse.verdict, coarse.cause) == ("inconclusive", None)
    assert "steps of about 1 " in coarse.message


def test_half_precision_passes_unless_it_hides_the_motion():
    def halved(run):
        return run | {"theta": run["theta"].astype(np.float16)}

    assert validate(problem(), halved(train())).verdict == "pass"
    assert validate(problem(), halved(train(speed=2))).cause == "clock"
    assert validate(problem(), halved(train(step=1e-5))).verdict == "inconclusive"


def test_one_faulty_run_among_several_is_named():
    found = validate(problem(), [train(), train(256, seed=1, gamma=0.6), train(seed=2)])
    assert found.cause == "gamma"
    assert found.message.startswith("run 2: ")


def test_the_time_of_parting_is_that_of_the_first_bad_frame():
    run = train(frames=(0, 20, 40, 60))
    run["theta"][2:] *= 1.1
    assert validate(problem(), run).parts_at == pytest.approx(8)


@pytest.mark.parametrize("frames", [(0, 1, 20), (0, 1, 2000)])
def test_a_blow_up_fails_with_its_time(frames):
    found = validate(problem(), train(step=40.0, frames=frames))
    assert (found.verdict, found.blew_up_at) == ("fail", 40.0 * frames[-1])
    assert "blew up between t = 40 and" in found.message


def test_unstable_steps_fail_even_if_they_stay_finite_and_replay():
    found = validate(problem(), train(step=8.0, frames=(0, 1, 20)))
    assert (found.verdict, found.blew_up_at) == ("fail", None)
    assert (found.cause, found.title) == ("unstable-steps", "Fail: the steps are unstable")
    assert max(size.ratio for size in found.stability) > 1
    assert max(size.ratio for size in validate(problem(), train()).stability) < 1


def test_a_stray_nan_is_refused():
    run = train()
    run["theta"][1, 5, 2] = np.nan
    with pytest.raises(InputError, match=r"frame 1 .* NaN in b of neuron 5"):
        validate(problem(), run)


def test_too_long_a_replay_is_refused():
    with pytest.raises(InputError, match="the limits are"):
        validate(problem(), train() | {"time": [0, 1e8, 1e9]})


@pytest.mark.parametrize(
    ("declared", "script"),
    [
        ({"output_bias": True, "output_bias_rate": 0.5}, {"bias_rate": 0.5}),
        ({"output_rate": 3, "inner_rate": 0.5, "decay": 0.02}, {"speed": [3, 0.5, 0.5], "decay": 0.02}),
        ({"inner_rate": 0}, {"speed": [1, 0, 0]}),
        ({"noise": 0.01, "decay": 0.05}, {"noise": 0.01, "decay": 0.05}),
        ({"target_period": 1.4}, {"period": 7}),
        ({"target_period": 1.4}, {"period": 7, "batch": 16}),
        pytest.param(
            {"target_period": 1.4}, {"period": 700, "step": 0.002, "frames": (0, 3000)}, marks=pytest.mark.full
        ),
    ],
)
def test_what_is_declared_is_replayed(declared, script):
    run = train(**script)
    assert validate(problem(**declared), run).verdict == "pass"
    if "batch" not in script:
        assert validate(problem(output_bias="bias_rate" in script), run).verdict == "fail"


@pytest.mark.parametrize("script", [{}, {"batch": 16, "step": 0.05}, {"step": 0.0005, "frames": (0, 3000, 6000)}])
def test_declared_momentum_is_carried_from_step_0(script):
    assert validate(problem(), train(momentum=0.8, **script), mf.Training(momentum=0.8)).verdict == "pass"


@pytest.mark.parametrize(
    ("declared", "script"),
    [
        ({"output_bias": True, "decay": 0.02}, {"bias_rate": 1, "decay": 0.02}),
        ({"target_period": 1.5}, {"period": 150}),
    ],
)
def test_the_flow_takes_the_whole_equation(declared, script):
    run = without_step(train(step=0.01, frames=(0, 400, 1200), **script))
    assert validate(problem(**declared), run).verdict == "pass"


@pytest.mark.parametrize("noise", [0.0, 0.005, 0.015])
def test_noise_of_another_size_fails(noise):
    found = validate(problem(noise=0.01), train(512, noise=noise))
    assert found.verdict == "fail" and "as far as learning.noise explains" in found.message


def test_momentum_and_a_fast_clock_are_both_named_where_they_are_alike():
    found = validate(problem(), train(batch=8, step=0.02, frames=(0, 200, 600), momentum=0.5))
    assert (found.cause, found.alternative, found.title) == ("clock", "momentum", "Fail: clock or momentum")
    assert found.fitted == pytest.approx(2, rel=0.25)


def test_the_output_bias_is_held_to_its_start_and_its_motion():
    declared = problem(output_bias=True)
    assert validate(declared, train(bias_rate=1, bias=0.08)).verdict == "pass"  # within PyTorch's 1/√N
    assert validate(declared, train(bias_rate=1, bias=0.5)).cause == "initial-law"
    assert validate(declared, train(bias_rate=0)).cause == "frozen-layer"


def test_a_start_with_a_fixed_parameter_is_held_to_it():
    fixed = problem().replace(initial=mf.Gaussian([0, 0, 0], [0, 1, 1]))
    assert validate(fixed, train(spread=np.array([0, 1, 1]))).verdict == "pass"
    assert validate(fixed, train(spread=np.array([0.01, 1, 1]))).cause == "initial-law"


def test_a_users_rule_is_replayed():
    def double_td(value):
        return 2 * MU * (REWARD + GAMMA * P @ value - value)

    own = problem().replace(rule=mf.CustomRule(double_td))
    found = validate(own, train(speed=2))
    assert found.verdict == "pass" and "gamma" not in found.detectable
    assert validate(own, train()).cause == "clock"
    with pytest.raises(InputError, match="Give the rule a sampler"):
        validate(own, train(batch=8))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("problem.toml", train()), "from_file"),
        ((problem(), train(), {"lr": 1}), "mf.Training"),
        ((problem(), None), "Give a path"),
        ((problem(), train()["theta"]), "Give a path"),
        ((problem().replace(network=mf.Network(layers=2)), "never read"), "--method ensemble"),
        ((problem(), train(frames=(10, 30)), mf.Training(momentum=0.5)), "Save step 0"),
        ((problem(target_period=1.4), train(frames=(10, 30))), "Save step 0"),
        ((problem(), train(), mf.Training(sampling="trajectory")), "--batch"),
        ((problem(), train(bias_rate=1)), "network.output_bias=true"),
        ((problem(output_bias=True), train()), "holds no output bias"),
    ],
)
def test_what_cannot_be_replayed_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        validate(*arguments)
