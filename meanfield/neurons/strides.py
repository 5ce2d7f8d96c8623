"""Evenly spaced states, such as a ring or a grid: a few strides lead from each state to the next."""

from typing import NamedTuple

import numpy as np

from meanfield.arrays import Array

_LONGEST_RUN = 64  # strides in a row, each of which adds its round-off
_ROUND_OFF = 1e-14  # of each input's extent; tables usually hold 15 digits


class Strides(NamedTuple):
    """State k is state k − 1 plus `strides[links[k]]`, or is `strides[~links[k]]` itself where the link is negative.

    There are no strides where they would save little.
    """

    extent: Array  # (D,): the largest |s|
    strides: Array  # (K, D)
    links: Array  # (S,)


def no_strides(inputs: Array) -> Strides:
    return Strides(np.abs(inputs).max(axis=0), np.empty((0, inputs.shape[1])), np.empty(0, dtype=np.intp))


def find_strides(inputs: Array) -> Strides:
    extent, states = np.abs(inputs).max(axis=0), len(inputs)
    unit, starts = np.where(extent > 0, extent, 1.0), np.arange(states) % _LONGEST_RUN == 0
    steps = np.where(starts[:, None], inputs, np.diff(inputs, axis=0, prepend=0))
    _, links, counts = np.unique(np.round(steps / unit, 9) + 0.0, axis=0, return_inverse=True, return_counts=True)
    if len(counts) <= 0.6 * states:
        strides = np.zeros((len(counts), inputs.shape[1]), dtype=np.longdouble)
        np.add.at(strides, links, steps)
        strides = (strides / counts[:, None]).astype(np.float64)
        runs = np.split(strides[links].astype(np.longdouble), np.flatnonzero(starts)[1:])
        if (np.abs(np.vstack([run.cumsum(axis=0) for run in runs]) - inputs) <= _ROUND_OFF * unit).all():
            return Strides(extent, strides, np.where(starts, ~links, links))
    return no_strides(inputs)
