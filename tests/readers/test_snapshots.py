import argparse
import collections
import pickle
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from training_loop import problem, train

from meanfield import InputError
from meanfield.readers.snapshots.layers import network, roles_of
from meanfield.readers.snapshots.reader import read_runs as read_all
from meanfield.readers.snapshots.recorder import Recorder
from meanfield.readers.snapshots.series import series_of
from meanfield.readers.snapshots.training import Training

TRAINING = Training(lr=25.6, loss="half-mean")
LAYOUTS = [
    lambda a, w, b: {"0.weight": w, "0.bias": b, "2.weight": a[None]},
    lambda a, w, b: {"Dense_1.kernel": a[:, None], "Dense_0.kernel": w.T, "Dense_0.bias": b},
    lambda a, w, b: {"W2": a[:, None], "b1": b, "W1": w.T},
    lambda a, w, b: {"b": b, "a": a, "w": w},
]


def read_runs(*arguments):
    return read_all(*arguments)[1]


def neurons(tensors, place, named=None):
    return network(tensors, roles_of(tensors, place, named))[0]


def tensors(theta, layout=LAYOUTS[0]):
    return {k: np.ascontiguousarray(v) for k, v in layout(theta[:, 0], theta[:, 1:-1], theta[:, -1]).items()}


@given(st.sampled_from(LAYOUTS), st.integers(2, 4), st.integers(1, 4))
def test_layers_are_told_apart(layout, width, inputs):
    theta = np.random.default_rng(0).standard_normal((width, inputs + 2))
    assert np.array_equal(neurons(tensors(theta, layout), "file"), theta)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"p": (8,), "q": (8,), "w": (8, 2)}, r"holds p \(8,\), q \(8,\), w \(8, 2\)\. It is ambiguous"),
        ({"U": (1, 8), "V": (8, 1)}, "ambiguous"),
        ({"2.weight": (8, 1), "0.weight": (1, 8)}, "ambiguous"),
        ({"w": (8, 2), "a": (8,), "scale": (1,), "shift": (1,)}, "which of scale, shift is a bias"),
        ({"0.weight": (8, 2), "1.weight": (8, 8), "2.weight": (1, 8)}, "not one two-layer network"),
    ],
)
def test_other_networks_are_refused(shapes, words):
    with pytest.raises(InputError, match=words):
        neurons({name: np.ones(shape) for name, shape in shapes.items()}, "file")


def test_series_are_grouped_and_read_in_natural_order(tmp_path):
    runs = [train(frames=(0, 2, 10), seed=seed) for seed in (0, 1)]
    for seed, run in enumerate(runs):
        for k, theta in zip((0, 2, 10), run["theta"], strict=True):
            save_file(tensors(theta), tmp_path / f"step{k}_seed{seed}.safetensors")
    for read, run in zip(read_runs(problem(), tmp_path, TRAINING), runs, strict=True):
        assert np.array_equal(read.theta, run["theta"])
        assert read.time == pytest.approx(run["time"])
    with pytest.raises(InputError, match="Give --lr and --loss"):
        read_runs(problem(), tmp_path, Training())
    damaged = tmp_path / "step2_seed0.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_runs(problem(), tmp_path, TRAINING)


@pytest.mark.parametrize("suffix", ["pt", "safetensors"])
def test_bfloat16_checkpoints_keep_their_rounding(tmp_path, suffix):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file as save_torch

    theta = torch.tensor(train()["theta"]).bfloat16()
    for k, frame in enumerate(theta):
        state = {name: torch.tensor(x).bfloat16() for name, x in tensors(frame.float().numpy()).items()}
        path = tmp_path / f"{k}.{suffix}"
        torch.save({"model": state, "epoch": k}, path) if suffix == "pt" else save_torch(state, path)
    (run,) = read_runs(problem(), tmp_path, TRAINING)
    assert np.array_equal(run.theta, theta.double().numpy())
    assert run.rounding == 2.0**-8


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["array.npz", "whole.npz", "step0.pt"])
def test_pickles_are_refused_and_never_run(tmp_path, name):
    trap, path = Trap(tmp_path / "sprung"), tmp_path / name
    if name == "array.npz":
        np.savez(path, theta=np.array([trap]), time=[0])
    elif name == "whole.npz":
        path.write_bytes(pickle.dumps(trap))
    else:
        pytest.importorskip("torch").save(trap, path)
    with pytest.raises(InputError, match="pickled object"):
        read_runs(problem(), path, TRAINING)
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"time": [0, 12, 4]}, "out of order"),
        ({"time": [0, np.nan, 4]}, "NaN"),
        ({"time": [0, 4]}, "one time per frame"),
        ({"theta": np.ones((3, 8, 5))}, "have 3 parameters"),
        ({"theta": np.ones((8, 3))}, "theta has shape"),
        ({"step": 25.6}, "not the learning rate"),
        ({"step": None, "batch": 4}, "no step"),
        ({"batch": 2.5}, "whole number"),
        ({"batch": [4, 4]}, "whole number"),
        ({"output_bias": [0, 1]}, "to go with theta"),
        ({"training": "{"}, "mf.Recorder"),
        ({"time": "soon"}, "real numbers"),
        ({"alpha": 10}, "network.alpha"),
    ],
)
def test_bad_plain_forms_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        read_runs(problem(), train() | change, Training())


@given(st.floats(0, 0.999))
def test_a_truncated_npz_is_refused(tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / "run.npz"
    np.savez(path, **train(8))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_runs(problem(), path, Training())


@pytest.mark.parametrize(
    ("options", "alpha", "factor"),
    [
        ({"loss": "mean"}, 3.0, 3 / 16),
        ({"loss": "half-sum", "batch": 5}, 1.0, 1 / 16),
        ({"loss": "half-mean", "scaling": "1/sqrtN"}, 4.0, 1 / 4),
        ({"loss": "mean", "scaling": "none", "output_lr": 0.5 / 256, "lr_times_width": True}, 1.0, 1.0),
    ],
)
def test_the_clock_makes_an_autograd_step_an_euler_step(options, alpha, factor):
    torch = pytest.importorskip("torch")
    from meanfield.solvers.clouds.steppers import Cloud, GradientStepper

    task, training = problem(alpha=alpha), Training(lr=0.5, **options)
    theta = torch.tensor(train(16)["theta"][0] * [alpha / 16 / factor, 1, 1], requires_grad=True)
    s, P, r, mu = map(torch.tensor, (task.process.inputs, task.process.P.toarray(), task.process.r, task.process.mu))
    value = factor * torch.tanh(s * theta[:, 1] + theta[:, 2]) @ theta[:, 0]
    kappa = {"mean": 1, "half-mean": 0.5, "half-sum": 2.5}[training.loss]
    (kappa * mu @ (r + task.process.gamma * P @ value.detach() - value) ** 2).backward()
    rates = np.array([training.output_lr or 0.5, 0.5, 0.5]) * (16 if training.lr_times_width else 1)
    before = theta.detach().numpy()
    (run,) = read_runs(task, {"theta": [before, before - rates * theta.grad.numpy()], "steps": [0, 1]}, training)
    replay = GradientStepper(task, Cloud.of(run.theta[0]), run.step, None, 0).run_to(run.time[1])
    assert replay == pytest.approx(run.theta[1], abs=1e-10)


def test_layers_that_learn_at_different_rates_are_refused():
    with pytest.raises(InputError, match="learns 256 times as fast"):
        read_runs(problem(), {"theta": np.ones((2, 16, 3)), "steps": [0, 1]}, Training(1, "mean", scaling="none"))


def test_the_recorder_copies_and_writes_the_plain_form(tmp_path):
    run, live = train(), np.empty((128, 3))
    recorder = Recorder(tmp_path / "run.npz", lr=25.6, loss="half-mean", batch=8)
    for k, live[:] in zip((0, 20, 60), run["theta"], strict=True):
        recorder.add(k, *live.T)
    (read,) = read_runs(problem(), recorder.save(), Training())
    assert np.array_equal(read.theta, run["theta"])
    assert (list(read.time), read.step, read.batch) == (pytest.approx(run["time"]), pytest.approx(0.2), 8)


def test_the_recorder_loads_only_numpy():
    code = (
        "import sys, meanfield.readers.snapshots.recorder; sys.exit(bool({'torch', 'scipy', 'numba'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("hidden", "output", "row_first"),
    [
        ("W1", "W2", True),
        ("W1", "W2", False),
        ("w_in", "w_out", True),
        ("layers.0.w", "layers.1.w", True),
        ("Dense_1.kernel", "Dense_0.kernel", True),
        ("body.weight", "value.weight", False),
    ],
)
def test_one_input_and_no_bias_does_not_swap_the_layers(hidden, output, row_first):
    a, w = theta = np.random.default_rng(0).standard_normal((2, 8))
    shaped = {output: a[:, None], hidden: w[None]} if row_first else {output: a[None], hidden: w[:, None]}
    assert np.array_equal(neurons(shaped, "file"), theta.T)


def test_named_tensors_keep_the_biases_of_their_layers():
    layers = {"0.weight": np.ones((8, 1)), "0.bias": np.ones(8), "2.weight": np.ones((1, 8)), "2.bias": np.ones(1)}
    both = {f"{net}.{name}": x for net in ("online", "target") for name, x in layers.items()}
    named = {"a": "online.2.weight", "w": "online.0.weight"}
    assert roles_of(both, "file", named) == named | {"b": "online.0.bias", "b0": "online.2.bias"}
    assert "b0" not in roles_of(both, "file", named | {"b0": "none"})


@pytest.mark.parametrize(
    ("pattern", "runs"),
    [
        ("epoch={epoch}-step={step}.ckpt", 1),
        ("epoch={epoch:02}-step={step}-val_loss={loss:.3f}.ckpt", 1),
        ("step={step}-return={loss:.1e}-v1.ckpt", 1),
        ("model_{step}_{loss:.2f}.pt", 1),
        ("net_{step}_256.pt", 1),
        ("lr0.{run}_epoch{epoch}_step{step}.pt", 2),
        ("ckpt_{step}_seed{run}.pt", 2),
        ("run{run}/checkpoint-{step}/model.safetensors", 2),
    ],
)
def test_names_with_several_numbers_form_their_runs(pattern, runs):
    frames = [{"epoch": k, "step": 50 * k, "loss": 0.9 - 0.37 * k} for k in range(4)]
    series = series_of([Path(pattern.format(run=run + 1, **frame)) for run in range(runs) for frame in frames])
    assert [[step for step, _ in found] for found in series.values()] == [[0, 50, 100, 150]] * runs


class Settings(dict):
    def __init__(self):
        self["lr"] = self.rate = 0.1


def test_what_lies_beside_the_weights_is_passed_over(tmp_path):
    torch = pytest.importorskip("torch")
    beside = {
        "loss": np.float64(0.3),
        "history": np.arange(3.0),
        "args": argparse.Namespace(lr=0.1, out=tmp_path),
        "config": types.SimpleNamespace(seed=np.int64(1)),
        "hyper_parameters": Settings(),
        "counts": collections.defaultdict(list, a=[1]),
        "optimizer": {"state": {0: {"momentum_buffer": torch.ones(128)}}, "param_groups": []},
    }
    run = train()
    for name, theta in zip(("0", "20", "60", "last"), run["theta"][[0, 1, 2, 2]], strict=True):
        torch.save(
            {"critic": {k: torch.tensor(x) for k, x in tensors(theta).items()}} | beside, tmp_path / f"{name}.pt"
        )
        (tmp_path / f"._{name}.pt").write_bytes(b"\0\5\26\7")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    for sources in (tmp_path, list(tmp_path.iterdir())):
        (read,) = read_runs(problem(), sources, TRAINING)
        assert np.array_equal(read.theta, run["theta"])
        assert "last.pt" in read.notes[-1]
    torch.save({"model": {"w": torch.ones(2)}, "extra": Trap(tmp_path / "sprung")}, tmp_path / "0.pt")
    with pytest.raises(InputError, match="pickled object"):
        read_runs(problem(), tmp_path, TRAINING)
    assert not (tmp_path / "sprung").exists()


@given(
    st.sampled_from(list(vars(TRAINING))),
    st.sampled_from(["text", -1, float("nan"), 10**400, 1j, [[]], {1: 2}, object(), np.full((2, 2), 0.5)]),
)
def test_bad_settings_are_refused(tmp_path_factory, key, value):
    for make in (Training, lambda **settings: Recorder(tmp_path_factory.getbasetemp() / "run.npz", **settings)):
        with pytest.raises(InputError):
            make(**{"lr": 1, "loss": "mean", key: value})


@pytest.mark.parametrize(
    "call",
    [
        lambda recorder: Recorder(None, lr=1, loss="mean"),
        lambda recorder: Recorder(recorder.path),
        lambda recorder: Recorder(recorder.path, "sgd", loss="mean"),
        lambda recorder: Recorder(recorder.path, lr=1, loss="mean", batch_size=4),
        lambda recorder: recorder.add({"a": np.ones(4), "w": np.ones(4)}, 0),
        lambda recorder: recorder.add(0),
        lambda recorder: recorder.add(0, None),
        lambda recorder: recorder.add(0, "a", "w"),
        lambda recorder: recorder.add(0, np.ones(4), np.ones(5)),
        lambda recorder: recorder.add(0, np.ones(4), np.ones(4), target=(np.ones(6), np.ones(6))),
        lambda recorder: recorder.save(),
    ],
)
def test_the_recorder_refuses_misuse(tmp_path, call):
    with pytest.raises(InputError):
        call(Recorder(tmp_path / "run.npz", lr=1, loss="mean"))
