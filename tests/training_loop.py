"""A user's NumPy training loop for tanh networks, which shares no code with the solvers."""

import numpy as np

import meanfield as mf

GAMMA, STEP = 0.8, 0.2
P = np.array([[0.6, 0.4, 0, 0], [0.5, 0.2, 0.3, 0], [0.3, 0.2, 0.2, 0.3], [0.7, 0, 0, 0.3]])
REWARD = np.array([1.0, -1.5, 0.5, 2.0])
MU = np.linalg.matrix_power(P, 200)[0]


def states(inputs):
    return np.random.default_rng(inputs).uniform(-1.5, 1.5, (4, inputs))


def problem(inputs=1, alpha=1.0, output_bias=False, **dynamics):
    law = mf.Gaussian(np.zeros(inputs + 2), np.ones(inputs + 2))
    process, network = (
        mf.Process.from_arrays(P, REWARD, states(inputs), GAMMA),
        mf.Network(alpha=alpha, output_bias=output_bias),
    )
    return mf.Problem(process, network, law, [0], dynamics=mf.Dynamics(**dynamics))


def train(width=128, inputs=1, alpha=1.0, frames=(0, 20, 60), batch=None, doubled=False, seed=0, step=STEP, **fault):
    """The plain form of a run on ½ mean(δ²)."""
    rng, x = np.random.default_rng(seed), np.column_stack([states(inputs), np.ones(4)])
    theta = rng.standard_normal((width, inputs + 2)) * fault.get("spread", 1)
    if doubled:
        theta[width // 2 :] = theta[: width // 2] * np.r_[-1, np.ones(inputs + 1)]
    gamma, law, saved, biases = fault.get("gamma", GAMMA), fault.get("law", MU), [], []
    speed, bias, buffer = np.asarray(fault.get("speed", 1)), fault.get("bias", 0.0), 0.0
    with np.errstate(all="ignore"):
        for k in range(frames[-1] + 1):
            saved, biases = saved + [theta] * (k in frames), biases + [bias] * (k in frames)
            sigma = np.tanh(x @ theta[:, 1:].T)
            value = alpha * sigma @ theta[:, 0] / width + bias
            if k % fault.get("period", 1) == 0:
                target = value
            pairs = np.asarray(law)[:, None] * P
            if batch:
                pairs = rng.multinomial(batch, pairs.ravel()).reshape(4, 4) / batch
            delta = pairs * ((fault.get("reward", REWARD) - value)[:, None] + gamma * target)
            c = (delta.sum(axis=1) - fault.get("attached", 0) * gamma * delta.sum(axis=0)) / alpha
            velocity = np.column_stack([c @ sigma, theta[:, :1] * ((1 - sigma**2).T @ (c[:, None] * x))])
            buffer = fault.get("momentum", 0) * buffer + speed * (velocity - fault.get("decay", 0) * theta)
            theta, bias = theta + step * buffer, bias + step * fault.get("bias_rate", 0) * alpha * c.sum()
            if "noise" in fault:
                theta = theta + np.sqrt(2 * speed * fault["noise"] * step) * rng.standard_normal(theta.shape)
    run = {"theta": np.array(saved), "time": step * np.array(frames), "step": step}
    return run | ({"batch": batch} if batch else {}) | ({"output_bias": biases} if "bias_rate" in fault else {})
