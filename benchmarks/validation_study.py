"""How often `validate` is right, on runs that PyTorch's autograd trains and that share no code with the solvers.

python benchmarks/validation_study.py [--seed 0] [--share 1.0]
"""

import argparse
import itertools
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import torch

import meanfield as mf

WIDTHS = (256, 512, 1024, 2048, 4096)
FRAMES = ((0, 20, 50, 100, 160), (0, 160), (0, 40, 160))
ACTIVATIONS = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softplus": torch.nn.functional.softplus,
    "erf": torch.erf,
}
# Each listed fault, by its cause: the settings of `train` that plant it.
LISTED = {
    "clock": [{"speed": 2.0}, {"speed": 0.5}, {"speed": 1.2}],
    "gamma": [{"gamma_shift": -0.05}, {"gamma_shift": 0.04}, {"gamma_shift": -0.3}],
    "attached-target": [{"detach": False}],
    "sampling-law": [{"law": "uniform"}, {"law": "uniform"}, {"law": "reversed"}],
    "frozen-layer": [{"frozen": "a"}, {"frozen": "wb"}],
    "initial-law": [{"spread": 1.5}, {"spread": 0.6}, {"offset": 0.5}],
}
UNLISTED = [
    {"momentum": 0.5},
    {"decay": 0.002},
    {"adam": True},
    {"reward_scale": 1.5},
    {"output_speed": 3.0},
    {"sharpness": 1.3},
]


@dataclass(frozen=True)
class Task:
    """A random chain with uneven μ, and a network for it. `step` is on the mean-field clock."""

    P: np.ndarray
    reward: np.ndarray
    mu: np.ndarray
    inputs: np.ndarray
    gamma: float
    activation: str
    alpha: float
    std: np.ndarray
    step: float

    def problem(self) -> mf.Problem:
        process = mf.Process.from_arrays(self.P, self.reward, self.inputs, self.gamma)
        network = mf.Network(self.activation, alpha=self.alpha)
        return mf.Problem(process, network, mf.Gaussian(0 * self.std, self.std), times=[0])


def tasks(rng: np.random.Generator) -> list[Task]:
    settings = [  # states, inputs, γ, activation, α, step
        (6, 1, 0.9, "tanh", 1, 0.2),
        (8, 2, 0.8, "relu", 1, 0.1),
        (5, 1, 0.7, "sigmoid", 1, 0.5),
        (10, 5, 0.9, "erf", 1, 0.2),
        (7, 2, 0.95, "softplus", 1, 0.05),
        (6, 2, 0.85, "tanh", 20, 0.2),
    ]
    made = []
    for states, inputs, gamma, activation, alpha, step in settings:
        P = rng.dirichlet(np.full(states, 0.6), states) * np.geomspace(1, 8, states) + 0.2 * np.eye(states, k=-1)
        P /= P.sum(axis=1, keepdims=True)
        mu = np.linalg.matrix_power(P, 4096)[0]
        points, std = rng.uniform(-1, 1, (states, inputs)), rng.uniform(0.7, 1.5, inputs + 2)
        made.append(Task(P, rng.normal(size=states), mu / mu.sum(), points, gamma, activation, alpha, std, step))
    return made


def train(task: Task, width: int, batch: int | None, doubled: bool, frames: tuple[int, ...], seed: int, **fault):
    """The plain form of one float32 run on ½ mean(δ²), with what the user believes to be its clock."""
    torch.manual_seed(seed)
    P, reward, mu, inputs, std = (
        torch.tensor(x, dtype=torch.float32) for x in (task.P, task.reward, task.mu, task.inputs, task.std)
    )
    start = torch.randn(width // 2 if doubled else width, len(std)) * std * fault.get("spread", 1)
    start[:, 1] += fault.get("offset", 0) * std[1]
    if doubled:
        start = torch.cat([start, torch.cat([-start[:, :1], start[:, 1:]], dim=1)])
    a, w, b = start[:, 0].clone(), start[:, 1:-1].clone(), start[:, -1].clone()
    lr = task.step * width / task.alpha**2 * fault.get("speed", 1)
    groups = [
        {"params": [weight.requires_grad_()], "lr": lr * (fault.get("output_speed", 1) if name == "a" else 1)}
        for name, weight in zip("awb", (a, w, b), strict=True)
        if name not in fault.get("frozen", "")
    ]
    if fault.get("adam"):
        optimiser = torch.optim.Adam([a, w, b], lr=3e-3 / task.alpha)
    else:
        optimiser = torch.optim.SGD(groups, momentum=fault.get("momentum", 0), weight_decay=fault.get("decay", 0) / lr)
    law = {"uniform": torch.full_like(mu, 1 / len(mu)), "reversed": mu.flip(0)}.get(fault.get("law"), mu)
    gamma, reward = task.gamma + fault.get("gamma_shift", 0), reward * fault.get("reward_scale", 1)
    saved = []
    for k in range(frames[-1] + 1):
        if k in frames:
            saved.append(torch.column_stack([a, w, b]).detach().numpy())
        hidden = ACTIVATIONS[task.activation](torch.addmm(b, inputs, w.T) * fault.get("sharpness", 1))
        value = hidden @ a * (task.alpha / width)
        target = value.detach() if fault.get("detach", True) else value
        if batch:
            state = torch.multinomial(law, batch, replacement=True)
            following = torch.multinomial(P[state], 1)[:, 0]
            loss = 0.5 * ((reward[state] + gamma * target[following] - value[state]) ** 2).mean()
        else:
            loss = 0.5 * (law[:, None] * P * ((reward - value)[:, None] + gamma * target) ** 2).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return {"theta": np.array(saved), "time": task.step * np.array(frames), "step": task.step, "batch": batch}


def plan(share: float) -> list[tuple[str, str | None, int | None, int | None, dict]]:
    """Rows of (group, the right cause, batch, width or None for any, the fault)."""

    def repeat(count: int, group: str, cause: str | None, batches: tuple, faults: list[dict], width=None) -> list:
        settings = itertools.cycle(itertools.product(batches, faults))
        return [
            (group, cause, batch, width, fault) for batch, fault in itertools.islice(settings, round(count * share))
        ]

    rows = repeat(100, "honest, full batch", None, (None,), [{}])
    rows += repeat(100, "honest, batch 8 to 128", None, (8, 32, 128), [{}])
    for cause, faults in LISTED.items():
        rows += repeat(30, f"{cause}, full batch", cause, (None,), faults)
    rows += repeat(36, "unlisted, full batch", "unknown", (None,), UNLISTED)
    rows += repeat(40, "clock off by 2×, batch 32, width 1,024", "clock", (32,), LISTED["clock"][:2], 1024)
    rows += repeat(12, "γ off by 0.05, batch 32, width 1,024", "gamma", (32,), LISTED["gamma"][:1], 1024)
    rows += repeat(12, "attached-target, batch 32", "attached-target", (32,), LISTED["attached-target"])
    return rows + repeat(18, "unlisted, batch 32", "unknown", (32,), UNLISTED)


def study(seed: int = 0, share: float = 1.0) -> dict[str, Counter]:
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    made, counts = tasks(rng), defaultdict(Counter)
    for group, cause, batch, width, fault in plan(share):
        task, frames = made[rng.integers(len(made))], FRAMES[rng.integers(len(FRAMES))]
        width, doubled = width or int(rng.choice(WIDTHS)), task.alpha > 1 or bool(rng.integers(2))
        run = train(task, width, batch, doubled, frames, int(rng.integers(2**31)), **fault)
        found = mf.validate(task.problem(), run)
        counts[group].update(["runs", found.verdict])
        if cause and found.cause:
            counts[group]["right" if found.cause == cause else "unnamed" if found.cause == "unknown" else "wrong"] += 1
        if found.cause != cause or found.verdict == "inconclusive":
            setting = f"{task.activation}, α = {task.alpha}, N = {width}, {len(frames)} frames, {fault}"
            print(f"  {group} ({setting}): {found.verdict}, {found.cause}", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="the fraction of the runs to make")
    counts = study(**vars(parser.parse_args()))
    print(
        "\n| Planted | Runs | Pass | Inconclusive | Fail | Right cause | Unnamed | Wrong cause |\n" + "|---" * 8 + "|"
    )
    for group, count in counts.items():
        columns = ("runs", "pass", "inconclusive", "fail", "right", "unnamed", "wrong")
        print(f"| {group} | {' | '.join(str(count[column]) for column in columns)} |")
    print(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
