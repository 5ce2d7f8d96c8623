"""Theorem 1a: a lazy, over-parametrised network learns V* exponentially fast.

400 Gaussian bumps learn 30 independent random values. The error is in the norm ‖f‖₀² = fᵀK_0⁻¹f.
"""

from pathlib import Path

import numpy as np

import meanfield as mf
from meanfield.analysis.lazy import LazyLimit
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process = ring(30, 0.9, target=np.random.default_rng(0).standard_normal(30))
    law, particles = mf.Gaussian([0, 0], [1, 0.6]), mf.Particles(400, seed=0, doubled=True)
    problem = mf.Problem(process, mf.Network("gaussian", width=0.06), law, [0], 1e-6, particles=particles)
    limit = LazyLimit.of(problem, law.draw(400, seed=0, doubled=True))
    times = np.linspace(0, 20 / limit.rate, 41)

    ax, estimate = style.panel(5.2, 3.7), 0.0
    for alpha, colour in zip([10_000] if quick else [200, 1000, 10_000], style.COLOURS, strict=False):
        network = mf.Network("gaussian", width=0.06, alpha=alpha)
        result = mf.solve(problem.replace(network=network, times=times), "particles")
        squares = limit.rkhs_norm(result.value - process.true_value) ** 2
        estimate = max(estimate, result.error_estimate)
        ax.semilogy(times, squares, color=colour, label=rf"$\alpha$ = {alpha:,}")
    rate = -np.polyfit(times[20:], np.log(squares[20:]), 1)[0]
    guarantee = squares[0] * np.exp(-limit.guaranteed_rate * times)
    share = (squares / guarantee)[1:].max()

    print("Claim: where K_0 has full rank and α is large, ‖V_t − V*‖₀² falls exponentially.")
    print(f"K_0 has rank {limit.rank} on {process.size} states, and predicts the rate {limit.rate:.3e}.")
    print(f"At α = {alpha:,} the rate is {rate:.3e}, and the square falls by {squares[-1] / squares[0]:.1e}.")
    print(f"It stays under {share:.2f} of the guaranteed decay. Numerical error of V: {estimate:.0e}.")

    frozen = limit.rkhs_norm(limit.value(times) - process.true_value) ** 2
    ax.semilogy(times, frozen, "--", color=style.INK, linewidth=1, label=r"$\alpha \to \infty$")
    ax.semilogy(times, guarantee, ":", color=style.GREY, label=r"guaranteed as $\alpha \to \infty$")
    ax.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_0^2$")
    style.legend(ax)
    style.save(ax.figure, out / "theorem_1a")
    return {"rank": limit.rank, "rate": rate, "predicted": limit.rate, "share": share, "error_estimate": estimate}


if __name__ == "__main__":
    main(Path())
