"""The optimal value of a decision process, by policy iteration on sparse matrices."""

import numpy as np
from scipy.special import xlogy

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.processes import linear
from meanfield.model.processes.choices import Choices

_ROUND_OFF = 1e-12  # of the largest value: a smaller gain is no improvement
_MOST_ROUNDS = 10_000  # policy iteration usually takes under 20, and at worst about one for each step of a path


def optimal_value(choices: Choices, gamma: float, entropy: float) -> Array:
    """The fixed point (S,) of V = best(r + γPV), with the entropy bonus β = `entropy`."""
    policy = choices.uniform
    try:
        for _ in range(_MOST_ROUNDS):
            reward = policy * choices.r - entropy * xlogy(policy, policy / choices.uniform)
            value = linear.solve(gamma * choices.chain(policy), choices.sum(reward))
            backup = choices.backup(value, gamma)
            # Changing only where that gains keeps every episode ending at γ = 1, where ties could form a loop.
            gains = choices.best(backup, entropy) - value > _ROUND_OFF * np.abs(backup).max()
            better = np.where(gains[choices.state], choices.greedy(backup, entropy), policy)
            if (better == policy).all():
                return value
            policy = better
    except linear.IllConditioned:
        pass
    raise InputError(
        f"The optimal value cannot be computed: at process.gamma = {gamma}, some policy gathers reward for ever, or "
        "for too long. Lower gamma."
    )
