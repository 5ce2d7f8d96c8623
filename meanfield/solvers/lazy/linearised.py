"""How small departures from a rest point grow."""

import numpy as np
from scipy.linalg import block_diag, eigvals, expm

from meanfield.arrays import Array
from meanfield.model.problem import Problem


def growth_rates(problem: Problem, output: Array, relaxation: Array, from_drive: Array, to_output: Array) -> Array:
    """The eigenvalues of dx/dt = −relaxation x + from_drive δ(α c), with δf = to_output x, about this `output`.

    The output bias joins x if it moves. With a target network they are the mean rates over one period.
    """
    equation, motion = problem.equation, problem.equation.motion
    if motion.bias_gain:
        relaxation = block_diag(relaxation, motion.bias_decay)
        from_drive = np.vstack([from_drive, np.full(equation.size, motion.bias_gain)])
        to_output = np.column_stack([to_output, np.ones(equation.size)])
    whole = -relaxation - from_drive @ problem.drive.coupling(output)(to_output)
    if (period := equation.target_period) is None:
        return eigvals(whole)
    # Within a period, dx/dt = held x + (whole − held) x(0).
    held, size = -relaxation - from_drive @ problem.drive.with_target(output).coupling(output)(to_output), len(whole)
    flow = expm(period * np.block([[held, whole - held], [np.zeros((size, 2 * size))]]))
    multipliers = eigvals(flow[:size, :size] + flow[:size, size:])
    return np.log(multipliers[multipliers != 0]) / period
