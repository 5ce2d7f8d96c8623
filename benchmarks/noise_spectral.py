"""An independent solver for noisy TD(0): sinc collocation in NumPy, with dense derivative matrices and RK45.

It shares no code with meanfield. A problem is a dictionary as in random_problems.py, with `mu`, `noise`, `decay`,
`rates` (one for each parameter) and `bias_rate` (0 for no output bias).
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import erf, expit

ACTIVATIONS = {
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": (expit, lambda z: expit(z) * expit(-z)),
    "erf": (erf, lambda z: 2 / np.sqrt(np.pi) * np.exp(-z * z)),
    "softplus": (lambda z: np.logaddexp(0, z), expit),
    "linear": (lambda z: z, np.ones_like),
}


def features(spec, w):
    """σ (S, n) and its gradient (D, S, n) at inner weights (D, n)."""
    states = spec["states"]
    if spec["activation"] == "gaussian":
        offset = (states.T[:, :, None] - w[:, None]) / spec["width"]
        sigma = np.exp(-0.5 * (offset**2).sum(axis=0))
        return sigma, sigma * offset / spec["width"]
    inputs = np.column_stack([states, np.ones(len(states))]) if spec["bias"] else states
    function, slope = ACTIVATIONS[spec["activation"]]
    return function(inputs @ w), inputs.T[:, :, None] * slope(inputs @ w)


def drive(spec, value):
    """α c"""
    return spec["mu"] * (spec["r"] + spec["gamma"] * spec["P"] @ value - value)


def sinc_derivatives(x):
    steps, spacing = np.subtract.outer(*[np.arange(len(x))] * 2), x[1] - x[0]
    signs, apart = np.where(steps % 2, -1.0, 1.0), np.where(steps == 0, np.inf, steps)
    return signs / apart / spacing, np.where(steps == 0, -(np.pi**2) / 3, -2 * signs / apart**2) / spacing**2


def along(matrix, values, axis):
    if axis == values.ndim - 1:
        return (values.reshape(-1, len(matrix)) @ matrix.T).reshape(values.shape)
    return (matrix @ values.reshape(int(np.prod(values.shape[:axis])), len(matrix), -1)).reshape(values.shape)


def solve(spec, box, points, accuracy):
    """V (T, S) and the density (T, *points) at the problem's times, and the grid's axes."""
    axes = [np.linspace(low, high, count) for (low, high), count in zip(box, points, strict=True)]
    theta, volume = np.meshgrid(*axes, indexing="ij", sparse=True), np.prod([x[1] - x[0] for x in axes])
    sigma, gradient = features(spec, np.reshape(np.meshgrid(*axes[1:], indexing="ij"), (len(axes) - 1, -1)))
    first, second = zip(*map(sinc_derivatives, axes), strict=True)
    moving = [-rate * matrix for rate, matrix in zip(spec["rates"], first, strict=True)]
    linear = [
        rate * (spec["noise"] * d2 + spec["decay"] * d1 * x)
        for rate, d1, d2, x in zip(spec["rates"], first, second, axes, strict=True)
    ]

    def value(y):
        return spec["alpha"] * volume * sigma @ (axes[0] @ y[:-1].reshape(points[0], -1)) + y[-1]

    def rate(_, y):
        density, c = y[:-1].reshape(points), drive(spec, value(y)) / spec["alpha"]
        weighted = theta[0] * density
        change = along(moving[0], density * (c @ sigma).reshape(points[1:]), 0) + along(linear[0], density, 0)
        for axis, slope in enumerate(c @ gradient, start=1):
            change += along(moving[axis], weighted * slope.reshape(points[1:]), axis)
            change += along(linear[axis], density, axis)
        return np.append(change, spec["bias_rate"] * spec["alpha"] * c.sum())

    exponent = sum(((x - mean) / std) ** 2 for x, mean, std in zip(theta, spec["mean"], spec["std"], strict=True))
    start = np.append(np.exp(-exponent / 2) / np.prod(np.sqrt(2 * np.pi) * spec["std"]), 0.0)
    times = spec["times"]

    def blows_up(_, y):
        return 1e3 - volume * np.abs(y[:-1]).sum()

    blows_up.terminal = True
    run = solve_ivp(
        rate, (0, times[-1]), start, "RK45", times, events=blows_up, rtol=accuracy, atol=accuracy * start.max() / 100
    )
    states = np.vstack([run.y.T, np.full((len(times) - len(run.t), len(start)), np.nan)])
    return np.array([value(y) for y in states]), states[:, :-1].reshape(-1, *points), axes


def roughness(density):
    """For each axis, the largest amplitude in the highest fifth of the frequencies, at the times that were reached."""
    density = np.nan_to_num(density)
    spectra = (np.abs(np.fft.rfft(density, axis=axis)).swapaxes(0, axis) for axis in range(1, density.ndim))
    return np.array([spectrum[-len(spectrum) // 5 :].max() / spectrum.max() for spectrum in spectra])


def reach(spec, neurons=4000, steps=1500, margin=1.75):
    """A box around all that noisy neurons visit in Euler steps, stretched by `margin` to hold the tails."""
    rng, dt, rates, bias = np.random.default_rng(0), spec["times"][-1] / steps, spec["rates"][:, None], 0.0
    theta = spec["mean"][:, None] + spec["std"][:, None] * rng.standard_normal((len(rates), neurons))
    low, high = theta.min(axis=1), theta.max(axis=1)
    for _ in range(steps):
        sigma, gradient = features(spec, theta[1:])
        c = drive(spec, spec["alpha"] * sigma @ theta[0] / neurons + bias) / spec["alpha"]
        velocity = np.vstack([c @ sigma, theta[0] * (c @ gradient)]) - spec["decay"] * theta
        theta = (
            theta + dt * rates * velocity + np.sqrt(2 * dt * rates * spec["noise"]) * rng.standard_normal(theta.shape)
        )
        bias += dt * spec["bias_rate"] * spec["alpha"] * c.sum()
        low, high = np.minimum(low, theta.min(axis=1)), np.maximum(high, theta.max(axis=1))
    return np.column_stack([low, high]) + np.outer((margin - 1) * (high - low) / 2, [-1, 1])


def converged(spec, uncertainty, most_points=2e6):
    """The finest solution, and its distance in V from the one before, which has a smaller box and fewer points."""
    box, points, before = reach(spec), np.full(len(spec["mean"]), 56 if len(spec["mean"]) == 2 else 40), None
    while True:
        value, density, axes = solve(spec, box, tuple(points), 1e-7)
        gap = np.inf if before is None else np.nan_to_num(np.abs(value - before).max(), nan=np.inf)
        growth = np.where((rough := roughness(density)) > 0.1 * rough.max(), 1.45, 1.15)
        box, points, before = box + np.diff(box) * [-0.02, 0.02], (growth * points).astype(int), value
        if gap <= uncertainty or points.prod() > most_points or points.max() > 600:
            return value, density, axes, gap
