"""A PyTorch training script passes validation; without its detach it fails, and the cause is named.

Both runs learn a ring of 30 states, from batches of 32 consecutive transitions of one trajectory. Each panel shows how
far the frames are from their replay, where 1 is the most that correct runs show: (a) with the detach, (b) without it.
"""

from pathlib import Path

from matplotlib.figure import Figure

import meanfield as mf
from meanfield.model.builtins import ring
from meanfield.plots import style
from meanfield.plots.validation import replay


def train(problem: mf.Problem, path: Path, width: int, steps: int, detach: bool) -> Path:
    """An ordinary TD(0) loop. Three lines concern the recorder."""
    try:
        import torch
    except ImportError:
        raise mf.InputError("This demo trains with PyTorch. Install torch, or run `make extras` in a clone.") from None
    torch.manual_seed(0)
    process, lr, batch = problem.process, 0.05 * width, 32
    inputs, reward = (torch.tensor(array, dtype=torch.float32) for array in (process.inputs, process.r))
    net = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Tanh(), torch.nn.Linear(width, 1, bias=False))
    for weight, std in zip((net[2].weight, net[0].weight, net[0].bias), problem.initial.std, strict=True):
        torch.nn.init.normal_(weight, std=std)
    optimiser = torch.optim.SGD(net.parameters(), lr=lr)

    recorder = mf.Recorder(path, optimiser, loss="mean", batch=batch)
    here = 0
    for k in range(steps + 1):
        if k % (steps // 4) == 0:
            recorder.add(k, net)
        moves = torch.randint(2, (batch,))  # stay, or step to the next state
        following = (here + moves.cumsum(0)) % process.size
        state, here = (following - moves) % process.size, following[-1]
        value = net(inputs)[:, 0] / width
        target = reward[state] + process.gamma * value[following]
        loss = ((target.detach() if detach else target) - value[state]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return recorder.save()


def main(out: Path, quick: bool = False) -> dict[str, float]:
    out.mkdir(parents=True, exist_ok=True)
    problem = mf.Problem(ring(30), mf.Network("tanh"), mf.Gaussian([0, 0, 0], [1, 2, 1.5]), times=[0])
    width, steps = (256, 200) if quick else (1024, 1000)
    correct = mf.validate(problem, train(problem, out / "correct.npz", width, steps, detach=True))
    faulty = mf.validate(problem, train(problem, out / "no_detach.npz", width, steps, detach=False))

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for ax, name, found in zip(figure.subplots(1, 2), ("With", "Without"), (correct, faulty), strict=True):
        outcome = f"{name} detach: {found.verdict}" + (f", {found.cause}" if found.cause else "")
        replay(found, style.tidy(ax)).set_title(outcome)
        worst = max(segment.excess for segment in found.segments)
        print(f"{outcome}. The replay misses by {worst:.2g} times the limit of correct runs. {found.message}")
    style.save(figure, out / "validate_torch")
    return {
        "correct_passes": float(correct.verdict == "pass"),
        "cause_named": float(faulty.cause == "attached-target"),
        "faulty_excess": max(segment.excess for segment in faulty.segments),
    }


if __name__ == "__main__":
    main(Path("runs/validate_torch"))
