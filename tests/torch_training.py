"""Training scripts as users write them, with PyTorch's autograd and optimisers. They share no code with the solvers."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

import meanfield as mf

ACTIVATIONS = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softplus": nn.functional.softplus,
    "erf": torch.erf,
}


@dataclass(frozen=True)
class Task:
    """A decision process with P (actions, S, S) and rewards (S, actions), acted on uniformly, and a network for it.

    A row of P lacks the probability that the episode ends; the next starts anywhere. `step` is on the mean-field clock.
    """

    P: np.ndarray
    reward: np.ndarray
    inputs: np.ndarray
    gamma: float
    activation: str
    alpha: float
    std: np.ndarray
    step: float
    rule: str = "td"

    @property
    def mu(self) -> np.ndarray:
        chain = self.P.mean(axis=0)
        return np.linalg.matrix_power(chain + (1 - chain.sum(axis=1, keepdims=True)) / len(chain), 2**14)[0]


@dataclass(frozen=True)
class Script:
    """What a script does. Rates, decay and noise are the theory's; the second block holds what only a bug does."""

    trajectory: bool = False
    default_start: bool = False  # PyTorch's own start and scaling
    bias_rate: float | None = None
    output_rate: float = 1.0
    momentum: float = 0.0
    nesterov: bool = False
    decay: float = 0.0
    noise: float = 0.0
    period: int = 1

    speed: float = 1.0
    gamma_shift: float = 0.0
    detach: bool = True
    law: str = "mu"
    frozen: str = ""
    spread: float = 1.0
    offset: float = 0.0
    adam: float = 0.0
    reward_scale: float = 1.0
    sharpness: float = 1.0
    clip: float = 0.0


class Network(nn.Module):
    def __init__(self, task: Task, script: Script, width: int, doubled: bool) -> None:
        super().__init__()
        self.hidden = nn.Linear(len(task.std) - 2, width)
        self.output = nn.Linear(width, 1, bias=script.default_start or script.bias_rate is not None)
        self.activation, self.sharpness = ACTIVATIONS[task.activation], script.sharpness
        self.factor = 1.0 if script.default_start else task.alpha / width
        if not script.default_start:
            start = torch.randn(width // 2 if doubled else width, len(task.std)) * single(task.std) * script.spread
            start[:, 1] += script.offset * task.std[1]
            if doubled:
                start = torch.cat([start, torch.cat([-start[:, :1], start[:, 1:]], dim=1)])
            with torch.no_grad():
                self.output.weight[0], self.hidden.weight[:], self.hidden.bias[:] = (
                    start[:, 0],
                    start[:, 1:-1],
                    start[:, -1],
                )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        features = self.activation(self.hidden(inputs) * self.sharpness) * self.factor
        return self.output(features)[:, 0]


class Environment:
    """Gives the share of a batch that each transition (state, action, next state or end) takes."""

    def __init__(self, task: Task, script: Script, batch: int | None, seed: int) -> None:
        moves = task.P.transpose(1, 0, 2)
        self.moves = np.concatenate([moves, (1 - moves.sum(axis=2, keepdims=True)).clip(0)], axis=2)
        self.batch, self.along_a_path, self.rng = batch, script.trajectory, np.random.default_rng(seed)
        self.state = int(self.rng.integers(len(moves)))

    def shares(self, law: np.ndarray, policy: np.ndarray, survival: float = 1.0) -> torch.Tensor:
        onward = policy[:, :, None] * self.moves
        joint = law[:, None, None] * onward
        if not self.batch:
            return single(joint)
        if not self.along_a_path:
            return single(
                self.rng.multinomial(self.batch, joint.ravel() / joint.sum()).reshape(joint.shape) / self.batch
            )
        counts, size, cumulative = np.zeros(joint.shape), len(law), onward.reshape(len(law), -1).cumsum(axis=1)
        for draw, survives in self.rng.random((self.batch, 2)):
            action, following = divmod(
                int(cumulative[self.state].searchsorted(draw * cumulative[self.state, -1])), size + 1
            )
            counts[self.state, action, following] += 1
            self.state = following if following < size and survives < survival else int(self.rng.integers(size))
        return single(counts / self.batch)


def single(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32)


def problem_of(task: Task, script: Script, folder: Path) -> mf.Problem:
    """The problem that declares what `script` does, short of its momentum and its sampling."""
    ends = 1 - task.P.sum(axis=2)
    # An episode's end is a terminating move to state 0.
    rows = [
        f"{s},{u},{max(following, 0)},{probability!r},{float(task.reward[s, u])!r},{int(following < 0)}"
        for u, s in np.ndindex(ends.shape)
        for following, probability in [*enumerate(task.P[u, s].tolist()), (-1, float(ends[u, s]))]
        if probability > 1e-12
    ]
    process = mf.Process.from_tables(*_tables(rows, task.inputs, folder), task.gamma)
    rule = {"td": mf.TD(), "q-learning": mf.QLearning(), "policy-gradient": mf.PolicyGradient()}[task.rule]
    if script.default_start:
        return mf.Problem(process, mf.Network(task.activation), mf.PyTorchDefault(1), [0], rule=rule)
    dynamics = mf.Dynamics(
        noise=script.noise,
        decay=script.decay,
        output_rate=script.output_rate,
        output_bias_rate=script.bias_rate or 1.0,
        target_period=script.period * task.step if script.period > 1 else None,
    )
    network = mf.Network(task.activation, alpha=task.alpha, output_bias=script.bias_rate is not None)
    return mf.Problem(process, network, mf.Gaussian(0 * task.std, task.std), [0], rule=rule, dynamics=dynamics)


def _tables(rows: list[str], inputs: np.ndarray, folder: Path) -> tuple[Path, Path]:
    transitions, states = folder / "transitions.csv", folder / "states.csv"
    transitions.write_text("\n".join(["state,action,next_state,probability,reward,terminated", *rows]))
    header = ",".join(["state", *(f"x{j}" for j in range(inputs.shape[1]))])
    states.write_text("\n".join([header, *(",".join(map(repr, [s, *row])) for s, row in enumerate(inputs.tolist()))]))
    return transitions, states


def optimiser_of(net: Network, task: Task, script: Script, lr: float) -> torch.optim.Optimizer:
    if script.adam:
        return torch.optim.Adam(net.parameters(), lr=script.adam / task.alpha)
    options = {"momentum": script.momentum, "nesterov": script.nesterov}
    if script.default_start:
        return torch.optim.SGD(net.parameters(), lr=lr, weight_decay=script.decay, **options)
    groups = {
        "hidden": {"params": net.hidden.parameters(), "lr": lr},
        "output": {"params": [net.output.weight], "lr": lr * script.output_rate},
    }
    if script.bias_rate is not None:
        groups["bias"] = {"params": [net.output.bias], "lr": task.step * script.bias_rate, "weight_decay": 0.0}
    trained = [group for name, group in groups.items() if name != script.frozen]
    return torch.optim.SGD(trained, weight_decay=script.decay * task.step / lr, **options)


def loss_of(
    task: Task, script: Script, output: torch.Tensor, held: torch.Tensor, world: Environment, mu: np.ndarray
) -> torch.Tensor:
    """½ mean(δ²), or the policy gradient's surrogate. `output` and the target's output `held` are (S, actions)."""
    gamma, reward, size = task.gamma + script.gamma_shift, task.reward * script.reward_scale, len(mu)
    if task.rule == "policy-gradient":
        policy = output.detach().double().softmax(dim=1).numpy()
        resolvent = np.linalg.inv(np.eye(size) - gamma * np.einsum("su,ust->st", policy, task.P))
        value, visits = resolvent @ (policy * reward).sum(axis=1), resolvent.mean(axis=0)
        advantage = single(visits.sum() * (reward + gamma * (task.P @ value).T - value[:, None]))
        return -(
            world.shares(visits / visits.sum(), policy, gamma).sum(dim=2) * advantage * output.log_softmax(dim=1)
        ).sum()
    law = {"mu": mu, "uniform": np.full(size, 1 / size), "reversed": mu[::-1]}[script.law]
    onward = nn.functional.pad(held.max(dim=1).values, (0, 1))  # nothing follows an episode's end
    delta = (single(reward) - output)[:, :, None] + gamma * onward
    return 0.5 * (world.shares(law, np.full(reward.shape, 1 / reward.shape[1])) * delta**2).sum()


def train(
    task: Task,
    script: Script,
    width: int,
    batch: int | None,
    frames: tuple[int, ...],
    seed: int,
    path: Path,
    doubled: bool = False,
    tell: bool = False,
    **options: object,
) -> Path:
    """One float32 run. The recorder gets the optimiser and the target if `tell`, and else only the intended rate."""
    torch.manual_seed(seed)
    size, actions = task.reward.shape
    inputs = single(task.inputs)
    if task.rule != "td":
        inputs = torch.cat([inputs.repeat_interleave(actions, dim=0), torch.eye(actions).repeat(size, 1)], dim=1)
    net, world, mu = Network(task, script, width, doubled), Environment(task, script, batch, seed), task.mu
    lr = task.step / width if script.default_start else task.step * width / task.alpha**2
    optimiser, target = optimiser_of(net, task, script, lr * script.speed), copy.deepcopy(net)
    options |= {"optimizer": optimiser} if tell else {"lr": lr}
    recorder = mf.Recorder(path, loss="half-mean", batch=batch, **options)
    for k in range(frames[-1] + 1):
        if k in frames:
            recorder.add(k, net, target=target if tell and script.period > 1 else None)
        output = net(inputs).reshape(size, actions)
        if script.period == 1:
            held = output.detach() if script.detach else output
        elif k % script.period == 0:
            target.load_state_dict(net.state_dict())
            held = target(inputs).detach().reshape(size, actions)
        optimiser.zero_grad()
        loss_of(task, script, output, held, world, mu).backward()
        if script.clip:
            nn.utils.clip_grad_value_(net.parameters(), script.clip * task.alpha / width)
        optimiser.step()
        if script.noise:
            with torch.no_grad():
                for weight, rate in (
                    (net.output.weight, script.output_rate),
                    (net.hidden.weight, 1),
                    (net.hidden.bias, 1),
                ):
                    weight += (2 * rate * script.noise * task.step) ** 0.5 * torch.randn_like(weight)
    return recorder.save()
