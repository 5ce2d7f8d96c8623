"""How often `validate` is right, on runs that PyTorch trains.

    python benchmarks/validation_study.py [--seed 0] [--share 1.0] [--log FILE] [WORD ...]

Only the groups whose names hold one of the words are run. Each run adds a line to the log as it ends, and runs that the
log holds already are not made again, so the study can be made in parts. The table covers the whole log.
"""

import argparse
import json
import sys
import tempfile
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

import meanfield as mf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from torch_training import Script, Task, problem_of, train

WIDTHS = (256, 512, 1024, 2048, 4096)
FRAMES = ((0, 20, 50, 100, 160), (0, 160), (0, 40, 160))
COLUMNS = ("runs", "pass", "inconclusive", "fail", "right cause", "both named", "unnamed", "wrong cause")

# Each listed fault, by its cause: the scripts that plant it.
LISTED = {
    "clock": [Script(speed=2.0), Script(speed=0.5), Script(speed=1.2)],
    "gamma": [Script(gamma_shift=-0.05), Script(gamma_shift=0.04), Script(gamma_shift=-0.3)],
    "attached-target": [Script(detach=False)],
    "sampling-law": [Script(law="uniform"), Script(law="uniform"), Script(law="reversed")],
    "frozen-layer": [Script(frozen="output"), Script(frozen="hidden")],
    "initial-law": [Script(spread=1.5), Script(spread=0.6), Script(offset=0.5)],
    "momentum": [Script(momentum=0.5), Script(momentum=0.9), Script(momentum=0.7, nesterov=True)],
    "adam": [Script(adam=1e-3), Script(adam=3e-3), Script(adam=1e-2)],
    "weight-decay": [Script(decay=0.001), Script(decay=0.01), Script(decay=0.05)],
    "target-network": [Script(period=5), Script(period=20), Script(period=64)],
}
UNLISTED = [Script(reward_scale=1.5), Script(output_rate=3.0), Script(sharpness=1.3), Script(clip=0.02)]
EXTRAS = [
    Script(bias_rate=1.0),
    Script(output_rate=2.0, bias_rate=0.3),
    Script(momentum=0.6),
    Script(decay=0.02),
    Script(noise=0.003, decay=0.02),
    Script(period=15),
    Script(momentum=0.5, nesterov=True, period=8, decay=0.01, bias_rate=0.5),
    Script(default_start=True),
    Script(default_start=True, momentum=0.5, decay=0.01),
]


@dataclass(frozen=True)
class Group:
    """`count` runs that take turns at the `scripts` and `batches`. A `cause` of None means that they are correct."""

    name: str
    cause: str | None
    count: int
    scripts: list[Script]
    batches: tuple[int | None, ...] = (None,)
    tasks: str = "chains"
    width: int | None = None
    sampling: str | None = None


ALONG = [Script(trajectory=True)]
TWICE = LISTED["clock"][:2]
GROUPS = [
    Group("correct, full batch", None, 100, [Script()]),
    Group("correct, batch 8 to 128", None, 100, [Script()], (8, 32, 128)),
    Group("correct trajectory, declared", None, 100, ALONG, (8, 32, 128), "paths", sampling="trajectory"),
    Group("correct trajectory, not declared", None, 100, ALONG, (8, 32, 128), "paths"),
    Group("correct with declared extras", None, 100, EXTRAS, (None, 32)),
    Group("correct control", None, 40, [Script(), Script(trajectory=True, bias_rate=0.5)], (None, 32), "control"),
    *(Group(f"{cause}, full batch", cause, 30, scripts) for cause, scripts in LISTED.items()),
    Group("unlisted, full batch", "unknown", 36, UNLISTED),
    Group("clock off by 2×, batch 32", "clock", 40, TWICE, (32,), width=1024),
    Group(
        "clock off by 2×, trajectory of 32",
        "clock",
        40,
        [replace(s, trajectory=True) for s in TWICE],
        (32,),
        "paths",
        1024,
    ),
    Group("γ off by 0.05, batch 32", "gamma", 12, LISTED["gamma"][:1], (32,), width=1024),
    *(
        Group(f"{cause}, batch 32", cause, 12, LISTED[cause], (32,))
        for cause in ("attached-target", *list(LISTED)[-4:])
    ),
    Group("unlisted, batch 32", "unknown", 16, UNLISTED, (32,)),
]


def random_task(rng: np.random.Generator, states: int, inputs: int, *settings: object, rule: str = "td") -> Task:
    """A chain with uneven μ, or two such chains to choose between."""
    gamma, activation, alpha, step = settings
    actions = 1 if rule == "td" else 2
    P = rng.dirichlet(np.full(states, 0.6), (actions, states)) * np.geomspace(1, 8, states) + 0.2 * np.eye(states, k=-1)
    points, std = rng.uniform(-1, 1, (states, inputs)), rng.uniform(0.7, 1.5, inputs + 2 + actions * (rule != "td"))
    reward = rng.normal(size=(states, actions))
    return Task(P / P.sum(axis=2, keepdims=True), reward, points, gamma, activation, alpha, std, step, rule)


def tasks(rng: np.random.Generator) -> dict[str, list[Task]]:
    settings = [  # states, inputs, γ, activation, α, step
        (6, 1, 0.9, "tanh", 1, 0.2),
        (8, 2, 0.8, "relu", 1, 0.1),
        (5, 1, 0.7, "sigmoid", 1, 0.5),
        (10, 5, 0.9, "erf", 1, 0.2),
        (7, 2, 0.95, "softplus", 1, 0.05),
        (6, 2, 0.85, "tanh", 20, 0.2),
    ]
    chains = [random_task(rng, *row) for row in settings]
    line, std = np.linspace(-1, 1, 20)[:, None], np.array([1, 2, 1.5])
    ring = (np.eye(20) + np.roll(np.eye(20), 1, axis=1)) / 2
    walk = (np.eye(7, k=1) + np.eye(7, k=-1)) / 2  # an episode ends off either side
    slow = [
        Task(ring[None], np.sin(3 * line), line, 0.9, "tanh", 1, std, 0.1),
        Task(ring[None], np.cos(4 * line), line, 0.8, "relu", 1, std / 2, 0.1),
        Task(
            walk[None], np.linspace(-1, 1, 7)[:, None] ** 3, np.linspace(-1, 1, 7)[:, None], 0.95, "tanh", 1, std, 0.2
        ),
    ]
    control = [random_task(rng, *row, rule="q-learning") for row in settings[:2]]
    # A policy gradient's drive is 1/(1 − γ) times as large, so its steps are as much shorter.
    control += [random_task(rng, *row[:-1], row[-1] * (1 - row[2]), rule="policy-gradient") for row in settings[:2]]
    return {"chains": chains, "paths": [*slow, *slow, *chains[:4]], "control": control}


def one_run(group: Group, index: int, seed: int, folder: Path) -> dict[str, object]:
    rng = np.random.default_rng([seed, zlib.crc32(group.name.encode()), index])
    among = tasks(np.random.default_rng(seed))[group.tasks]
    task, frames = among[rng.integers(len(among))], FRAMES[rng.integers(len(FRAMES))]
    turn, place = divmod(index, len(group.scripts))
    script, batch = group.scripts[place], group.batches[turn % len(group.batches)]
    width, doubled = group.width or int(rng.choice(WIDTHS)), task.alpha > 1 or bool(rng.integers(2))
    # A correct script tells the recorder of its optimiser, or else declares its momentum.
    declared = script if group.cause is None else Script()
    tell = group.cause is None and (script.default_start or bool(rng.integers(2)))
    options = {} if tell else {"momentum": declared.momentum, "nesterov": declared.nesterov}
    start = int(rng.integers(2**31))
    path = train(
        task, script, width, batch, frames, start, folder / "run.npz", doubled, tell, sampling=group.sampling, **options
    )
    found = mf.validate(problem_of(task, declared, folder), path)
    planted = {key: value for key, value in vars(script).items() if value != getattr(Script, key)}
    setting = f"{task.rule}, {len(task.inputs)} states, {task.activation}, α = {task.alpha}, N = {width}, batch {batch}"
    outcome = {key: getattr(found, key) for key in ("verdict", "cause", "alternative", "fitted", "message")}
    return {"group": group.name, "seed": seed, "index": index, "setting": f"{setting}, {frames}, {planted}"} | outcome


def table(lines: list[dict]) -> str:
    rows = [f"| Planted | {' | '.join(column.capitalize() for column in COLUMNS)} |", "|---" * (len(COLUMNS) + 1) + "|"]
    for group in GROUPS:
        count = Counter()
        for line in (line for line in lines if line["group"] == group.name):
            count.update(["runs", line["verdict"]])
            if group.cause and line["cause"]:
                right = group.cause in (line["cause"], line["alternative"])
                named = "both named" if line["alternative"] else "right cause"
                count[named if right else "unnamed" if line["cause"] == "unknown" else "wrong cause"] += 1
        rows += [f"| {group.name} | {' | '.join(str(count[column]) for column in COLUMNS)} |"] if count else []
    return "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="the fraction of the runs to make")
    parser.add_argument("--log", type=Path, help="a file of JSON lines; left out, they are only printed")
    options = parser.parse_args()
    torch.set_num_threads(1)
    log = options.log
    lines = [json.loads(line) for line in log.read_text().splitlines()] if log and log.exists() else []
    done = {(line["group"], line["seed"], line["index"]) for line in lines}
    chosen = [group for group in GROUPS if any(word in group.name for word in options.words)]
    planned = [(group, index) for group in chosen for index in range(round(options.share * group.count))]
    with tempfile.TemporaryDirectory() as folder:
        for group, index in sorted(
            planned, key=lambda run: run[1] / run[0].count
        ):  # so that any part covers all groups
            if (group.name, options.seed, index) not in done:
                lines.append(one_run(group, index, options.seed, Path(folder)))
                print(line := json.dumps(lines[-1], ensure_ascii=False), flush=True)
                if log:
                    with log.open("a") as file:
                        print(line, file=file)
    print(table(lines))


if __name__ == "__main__":
    main()
