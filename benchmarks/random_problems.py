"""Seeded random problems, as plain numbers: ordinary ones, hard starts, and control."""

import numpy as np

ACTIVATIONS = ("tanh", "sigmoid", "erf", "relu", "softplus", "linear", "gaussian")
HARD, CONTROL = 1000, 2000  # the first seeds of these families


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw(seed):
    return control(seed) if seed >= CONTROL else hard_start(seed) if seed >= HARD else ordinary(seed)


def ordinary(seed):
    """P is substochastic where the chain has episodes."""
    rng = np.random.default_rng([2027, seed])
    activation, size = ACTIVATIONS[seed % len(ACTIVATIONS)], int(rng.integers(4, 13))
    inputs = 2 if rng.random() < 0.25 else 1
    bias = bool(activation != "gaussian" and rng.random() < 0.7)
    states = rng.uniform(-1, 1, (size, inputs))
    P = rng.random((size, size)) * (rng.random((size, size)) < 0.3) + 0.3 * np.roll(np.eye(size), 1, axis=1)
    P /= P.sum(axis=1, keepdims=True)
    gamma = rng.uniform(0.5, 0.95)
    if rng.random() < 0.35:
        ends = rng.choice(size, 2, replace=False)
        P[ends] *= rng.uniform(0.2, 0.7, (2, 1))
        gamma = 1.0 if rng.random() < 0.5 else gamma
    shape = np.sin(states @ rng.normal(0, 2, inputs) + rng.uniform(0, 6.3)) + 0.2 * rng.normal(size=size)
    target = shape / np.abs(shape).max() * log_uniform(rng, 0.01, 50)
    dimension = 1 + inputs + bias
    alpha = 1.0 if rng.random() < 0.5 else float(log_uniform(rng, 1, 1000))
    tolerance = float(rng.choice([1e-2, 3e-3, 1e-3, 1e-4], p=[0.22, 0.18, 0.45, 0.15]))
    return {
        "P": P,
        "r": target - gamma * P @ target,
        "gamma": gamma,
        "states": states,
        "activation": activation,
        "bias": bias,
        "width": rng.uniform(0.25, 0.7) if activation == "gaussian" else None,
        "alpha": alpha,
        "mean": rng.normal(0, 0.5, dimension) * (rng.random(dimension) < 0.7) * (rng.random() < 0.4),
        "std": log_uniform(rng, *((0.05, 0.2) if rng.random() < 0.2 else (0.4, 2)), dimension),
        "times": np.array([0, 0.1, 0.3, 1]) * float(f"{log_uniform(rng, 5, 100):.2g}"),
        "tolerance": max(tolerance, 1e-3) if alpha > 10 else tolerance,
    }


def hard_start(seed):
    """In turn: ReLU neurons that are mostly dead, spreads from 1e-6 to 10, rewards from 1e-8 to 1e3, and V* = 0."""
    spec, rng = ordinary(seed), np.random.default_rng([2028, seed])
    spec |= {"tolerance": max(spec["tolerance"], 1e-3), "alpha": 1.0}
    size = len(spec["mean"])
    largest = np.abs(np.linalg.solve(np.eye(len(spec["P"])) - spec["gamma"] * spec["P"], spec["r"])).max()
    spec["r"] = spec["r"] / largest
    if seed % 4 == 0:
        spec["states"], spread = spec["states"][:, :1], rng.uniform(0.2, 0.5)
        bias = -rng.uniform(3, 7) * spread * np.sqrt(2)
        spec |= {"activation": "relu", "bias": True, "width": None, "times": np.array([0, 0.1, 0.3, 1]) * 600}
        spec |= {"mean": np.array([0, 0, bias]), "std": np.array([1, spread, spread]), "mostly_dead": True}
    elif seed % 4 == 1:
        spec |= {
            "mean": np.zeros(size),
            "std": log_uniform(rng, 1e-6, 10, size if rng.random() < 0.5 else 1) * np.ones(size),
        }
        spec["times"] = spec["times"] * (4 if spec["std"].max() < 0.01 else 1)
    elif seed % 4 == 2:
        spec |= {"r": spec["r"] * 10.0 ** rng.choice([-8, -6, -4, 2, 3]), "mean": spec["mean"] * (np.arange(size) > 0)}
    else:
        spec |= {"r": 0 * spec["r"], "mean": np.append(log_uniform(rng, 1e-3, 1), rng.normal(0, 0.7, size - 1))}
    return spec


def control(seed):
    """P is (action, state, state) and r is (state, action). In turn: Q-learning, hard and soft, and policy gradient."""
    spec, rng = ordinary(seed), np.random.default_rng([2029, seed])
    size, actions = int(rng.integers(3, 7)), int(rng.integers(2, 4))
    P = rng.random((actions, size, size)) * (rng.random((actions, size, size)) < 0.4) + 0.2 * np.roll(
        np.eye(size), 1, 1
    )
    dimension, is_q = 3 + spec["bias"], seed % 3 < 2
    times = np.array([0, 0.1, 0.3, 1]) * float(f"{log_uniform(rng, *((20, 200) if is_q else (3, 30))):.2g}")
    return spec | {
        "P": P / P.sum(axis=2, keepdims=True),
        "r": rng.normal(0, 0.4, (size, actions)),
        "gamma": rng.uniform(0.5, 0.9),
        "states": rng.uniform(-1, 1, (size, 1)),
        "actions": np.linspace(-1, 1, actions)[:, None],
        "rule": "q-learning" if is_q else "policy-gradient",
        "entropy": 0.0 if seed % 3 == 0 or seed % 12 == 2 else log_uniform(rng, 0.03, 0.5),
        "target_period": times[-1] / rng.uniform(4, 12) if is_q and rng.random() < 0.4 else None,
        "alpha": 1.0 if rng.random() < 0.7 else float(log_uniform(rng, 1, 30)),
        "mean": rng.normal(0, 0.3, dimension) * (rng.random() < 0.3),
        "std": log_uniform(rng, 0.5, 1.5, dimension),
        "times": times,
        "tolerance": max(spec["tolerance"], 1e-3),
    }


def as_problem(spec, **options):
    import meanfield as mf

    if "rule" in spec:
        process = mf.Process.from_arrays(spec["P"], spec["r"], spec["states"], spec["gamma"], layout="pymdptoolbox")
        process = process.with_actions(spec["actions"])
        rule = {"q-learning": mf.QLearning, "policy-gradient": mf.PolicyGradient}[spec["rule"]](spec["entropy"])
        options |= {"rule": rule, "dynamics": mf.Dynamics(target_period=spec["target_period"])}
    else:
        process = mf.Process.from_arrays(spec["P"], spec["r"], spec["states"], spec["gamma"], episodic=True)
    network = mf.Network(spec["activation"], spec["bias"], spec["alpha"], spec["width"])
    return mf.Problem(
        process, network, mf.Gaussian(spec["mean"], spec["std"]), spec["times"], spec["tolerance"], **options
    )
