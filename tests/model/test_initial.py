"""Initial laws: spreads of 0, scipy's distributions, and PyTorch's default."""

import numpy as np
import pytest
from scipy import stats
from support import case

import meanfield as mf
from meanfield.model.initial import PyTorchDefault
from meanfield.readers.problem_store import fingerprint, store_problem, stored_problem


@pytest.mark.parametrize(
    "law",
    [
        mf.Gaussian([0.1, 0], [0, 1]),
        mf.Uniform([0.1, -1], [0.1, 1]),
        mf.Independent([0.1, stats.laplace()]),
        mf.Mixture([mf.Gaussian([0.1, k], [0, 1]) for k in range(3)], [1, 2, 4]),
    ],
)
def test_a_spread_of_zero(law):
    theta = law.draw(100, 0, doubled=True)
    assert (set(theta[:, 0]), law.std[0], law.has_density, law.can_double) == ({0.1}, 0, False, True)
    assert theta[:, 1].std() > 0.4
    with pytest.raises(mf.InputError, match="the mesh needs one"):
        law.require_density("the mesh")


def test_newer_scipy_laws_are_the_older_ones():
    new = mf.Independent([stats.Normal(mu=1, sigma=2), 3 * stats.Uniform(a=0, b=1), stats.exp(stats.Normal())])
    old = mf.Independent([stats.norm(1, 2), stats.uniform(0, 3), stats.lognorm(1)])
    theta = old.draw(50, 0)
    np.testing.assert_allclose(new.draw(50, 0), theta)
    np.testing.assert_allclose([*new.std, *new.pdf(theta)], [*old.std, *old.pdf(theta)], rtol=1e-6)
    for discrete in (stats.Binomial(n=5, p=0.5), stats.binom(5, 0.5)):
        with pytest.raises(mf.InputError, match="continuous"):
            mf.Independent([discrete])


def in_pytorch_scaling(width):
    network = mf.Network("relu", output_bias=True)
    return mf.Problem(mf.builtins.gridworld(), network, PyTorchDefault(width), [0, 1])


def test_pytorch_starts_from_the_law_of_that_name_and_steps_by_its_equation():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    width, problem = 2000, in_pytorch_scaling(10).at_width(2000)
    net = torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)).double()
    neurons = (net[2].weight.T, net[0].weight, net[0].bias[:, None])
    for column, low in zip(torch.hstack(neurons).detach().numpy().T, problem.initial.low, strict=True):
        assert stats.kstest(column, stats.uniform(low, -2 * low).cdf).pvalue > 1e-3

    # The forward pass has α/N = 1, and one rate η moves every weight as the equation does in the time ηN.
    net(torch.tensor(problem.process.inputs)).sum().backward()
    motion = problem.equation.motion
    assert problem.network.alpha == problem.particles.width == width
    assert (motion.gain == 1).all()
    assert width * problem.equation.bias_velocity(np.ones(25), 0.0) == pytest.approx(net[2].bias.grad.item())


def test_pytorch_by_name_in_a_file(tmp_path):
    problem = in_pytorch_scaling(64)
    store_problem(problem, tmp_path)
    assert fingerprint(stored_problem(tmp_path)) == fingerprint(problem)
    (tmp_path / "p.toml").write_text('process.builtin = "walk"\ninitial.law = "pytorch"\nsolve.times = [1]')
    for key in ("particles.width", "initial.width"):
        problem = mf.Problem.from_file(tmp_path / "p.toml", [f"{key}=100"])
        assert (problem.network.alpha, problem.particles.width, *problem.initial.high) == (100, 100, 0.1, 1, 1)
    for override, message in [("network.alpha=3", "sets it to the width"), ("initial.std=[1]", "does not go with")]:
        with pytest.raises(mf.InputError, match=message):
            mf.Problem.from_file(tmp_path / "p.toml", [override])
    assert case("walk5").at_width(7).network.alpha == 1
