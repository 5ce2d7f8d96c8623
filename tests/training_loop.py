"""A user's NumPy training loop for tanh networks, which shares no code with the solvers."""

import numpy as np

import meanfield as mf

GAMMA, STEP = 0.8, 0.2
P = np.array([[0.6, 0.4, 0, 0], [0.5, 0.2, 0.3, 0], [0.3, 0.2, 0.2, 0.3], [0.7, 0, 0, 0.3]])
REWARD = np.array([1.0, -1.5, 0.5, 2.0])
MU = np.linalg.matrix_power(P, 200)[0]


def states(inputs):
    return np.random.default_rng(inputs).uniform(-1.5, 1.5, (4, inputs))


def problem(inputs=1, alpha=1.0):
    law = mf.Gaussian(np.zeros(inputs + 2), np.ones(inputs + 2))
    return mf.Problem(mf.Process.from_arrays(P, REWARD, states(inputs), GAMMA), mf.Network(alpha=alpha), law, [0])


def train(width=128, inputs=1, alpha=1.0, frames=(0, 20, 60), batch=None, doubled=False, seed=0, step=STEP, **fault):
    """The plain form of a run on ½ mean(δ²)."""
    rng, x = np.random.default_rng(seed), np.column_stack([states(inputs), np.ones(4)])
    theta = rng.standard_normal((width, inputs + 2)) * fault.get("spread", 1)
    if doubled:
        theta[width // 2 :] = theta[: width // 2] * np.r_[-1, np.ones(inputs + 1)]
    gamma, law, saved = fault.get("gamma", GAMMA), fault.get("law", MU), []
    with np.errstate(all="ignore"):
        for k in range(frames[-1] + 1):
            saved += [theta] * (k in frames)
            sigma = np.tanh(x @ theta[:, 1:].T)
            value = alpha * sigma @ theta[:, 0] / width
            pairs = np.asarray(law)[:, None] * P
            if batch:
                pairs = rng.multinomial(batch, pairs.ravel()).reshape(4, 4) / batch
            delta = pairs * ((fault.get("reward", REWARD) - value)[:, None] + gamma * value)
            c = (delta.sum(axis=1) - fault.get("attached", 0) * gamma * delta.sum(axis=0)) / alpha
            velocity = np.column_stack([c @ sigma, theta[:, :1] * ((1 - sigma**2).T @ (c[:, None] * x))])
            theta = theta + step * (np.asarray(fault.get("speed", 1)) * velocity - fault.get("decay", 0) * theta)
    return {"theta": np.array(saved), "time": step * np.array(frames), "step": step} | (
        {"batch": batch} if batch else {}
    )
