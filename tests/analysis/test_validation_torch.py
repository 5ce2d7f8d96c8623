"""Real PyTorch scripts, from the validation study."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

import meanfield as mf

torch = pytest.importorskip("torch")
sys.path.append(str(ROOT / "benchmarks"))
from torch_training import Script, problem_of, train  # noqa: E402
from validation_study import tasks  # noqa: E402

TASKS = tasks(np.random.default_rng(0))
CHAIN, RELU, RING, EPISODES = TASKS["chains"][0], TASKS["chains"][1], TASKS["paths"][0], TASKS["paths"][2]
FRAMES = (0, 25, 60)


def judged(folder, task, script, declared=None, batch=None, frames=FRAMES, **options):
    path = train(task, script, 128, batch, frames, 0, folder / "run.npz", **options)
    return mf.validate(problem_of(task, declared or script, folder), path)


@pytest.mark.parametrize("task", [RING, EPISODES])
def test_a_trajectory_passes_whether_or_not_it_is_declared(tmp_path, task):
    script = Script(trajectory=True)
    assert judged(tmp_path, task, script, batch=32, sampling="trajectory").verdict == "pass"
    found = judged(tmp_path, task, script, batch=32)
    assert found.verdict == "pass" and "trajectory" in found.message


@pytest.mark.parametrize("script", [Script(default_start=True), Script(default_start=True, momentum=0.5, decay=0.1)])
def test_pytorchs_defaults_need_nothing_derived(tmp_path, script):
    found = judged(tmp_path, RELU, script, tell=True)
    assert (found.verdict, found.problem.network.alpha) == ("pass", 128)
    assert found.regime.startswith("Lazy, not mean-field")
    assert found.problem.dynamics.decay == pytest.approx(script.decay / 128)
    assert judged(tmp_path, RELU, replace(script, gamma_shift=-0.3), tell=True).cause == "gamma"


def test_recorded_momentum_and_target_let_a_run_begin_late(tmp_path):
    script = Script(momentum=0.7, nesterov=True, period=8, bias_rate=0.5, output_rate=0.5)
    assert judged(tmp_path, CHAIN, script, frames=(11, 30, 60), tell=True).verdict == "pass"


def test_the_optimiser_speaks_where_the_problem_is_silent_and_must_not_contradict_it(tmp_path):
    script = Script(output_rate=2.0, decay=0.02)
    found = judged(tmp_path, CHAIN, script, Script(), tell=True)
    assert found.verdict == "pass"
    assert (found.problem.dynamics.output_rate, found.problem.dynamics.decay) == pytest.approx((2, 0.02))
    with pytest.raises(mf.InputError, match="output_rate is 3, but the optimiser"):
        judged(tmp_path, CHAIN, script, Script(output_rate=3.0), tell=True)
    assert judged(tmp_path, CHAIN, Script(frozen="output"), tell=True).cause == "frozen-layer"


def test_adam_is_named_with_its_rate_and_refused_by_the_recorder(tmp_path):
    found = judged(tmp_path, CHAIN, Script(adam=3e-3))
    assert (found.cause, found.fitted) == ("adam", pytest.approx(3e-3, rel=0.01))
    with pytest.raises(mf.InputError, match="is Adam"):
        judged(tmp_path, CHAIN, Script(adam=3e-3), tell=True)


@pytest.mark.parametrize("task", TASKS["control"][::2], ids=lambda task: task.rule)
def test_control_is_replayed_and_its_faults_are_named(tmp_path, task):
    assert judged(tmp_path, task, Script()).verdict == "pass"
    assert judged(tmp_path, task, Script(gamma_shift=-0.1)).cause == "gamma"
    if task.rule == "q-learning":
        assert judged(tmp_path, task, Script(period=9)).verdict == "pass"
        assert judged(tmp_path, task, Script(detach=False)).cause == "attached-target"


def test_relu_is_followed_over_its_kinks_in_a_bounded_number_of_steps(tmp_path, monkeypatch):
    from meanfield.solvers.clouds.flow import Flow

    task, frames, calls = replace(RELU, step=0.004), (0, 3000), []
    with np.load(train(task, Script(), 128, None, frames, 0, tmp_path / "run.npz")) as recorded:
        run = {"theta": recorded["theta"], "time": task.step * np.array(frames)}
    velocity = Flow.velocity
    monkeypatch.setattr(Flow, "velocity", lambda *arguments: calls.append(1) or velocity(*arguments))
    found = mf.validate(problem_of(task, Script(), tmp_path), run)
    assert found.verdict == "pass" and len(calls) < 5000


def test_a_plain_regression_script_with_its_bias_inside_the_scaling(tmp_path):
    torch.manual_seed(0)
    x, width = torch.linspace(-1, 1, 9)[:, None], 64
    net = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))
    for weight in net.parameters():
        torch.nn.init.normal_(weight)
    optimizer = torch.optim.SGD(net.parameters(), lr=5.0, weight_decay=1e-3)
    for k in range(41):
        if k % 20 == 0:
            torch.save(net.state_dict(), tmp_path / f"step{k}.pt")
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(x) / width, 1 + x.square()).backward()
        optimizer.step()
    process = mf.Process.from_data(x.numpy(), 1 + x[:, 0].square().numpy())
    problem = mf.Problem(process, mf.Network(output_bias=True), mf.Gaussian([0] * 3, [1] * 3), [0])
    found = mf.validate(problem, tmp_path, mf.Training(5.0, "mean", weight_decay=1e-3, scaled_bias=True))
    assert found.verdict == "pass" and "gamma" not in found.detectable
    assert found.problem.dynamics.output_bias_rate == pytest.approx(1 / width)


def test_a_schedule_is_refused_when_it_is_seen(tmp_path):
    net = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    recorder = mf.Recorder(tmp_path / "run.npz", optimizer, loss="mean")
    recorder.add(0, net)
    optimizer.param_groups[0]["lr"] = 0.05
    with pytest.raises(mf.InputError, match="scheduler"):
        recorder.add(1, net)
