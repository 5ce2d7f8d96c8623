from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from meanfield.compute.codec import decode, encode
from meanfield.stepping.ending import Ending

ROOT = Path("/runs/one")


class Pair(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Step:
    length: float


@dataclass(frozen=True)
class NoisyStep(Step):
    seed: int


@dataclass
class State:
    steps: list[Step | Pair]
    endings: dict[int, Ending | None]
    frames: Path
    scratch: list[int] = field(default_factory=list, metadata={"stored": False})


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
)


@given(plain)
def test_plain_values_come_back_exactly(value):
    assert repr(decode(encode(value, ROOT), None, ROOT)) == repr(value)


@given(st.lists(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)), max_size=3))
def test_arrays_keep_their_type_shape_and_bytes(values):
    for value, back in zip(values, decode(encode([array.T for array in values], ROOT), None, ROOT), strict=True):
        assert (back.dtype, back.shape, back.tobytes()) == (value.dtype, value.T.shape, value.T.tobytes())
        assert back.flags.writeable and back.flags.aligned


def test_classes_come_back_and_paths_follow_the_folder():
    state = State([NoisyStep(np.float64(0.1), 3), Pair(0, np.inf)], {1: Ending.DONE, 2: None}, ROOT / "frames", [1])
    back = decode(encode(state, ROOT), State, Path("/moved"))
    assert back == State(state.steps, state.endings, Path("/moved/frames"))
    assert (type(back.steps[1]), type(back.endings[1])) == (Pair, Ending)


def test_a_new_field_gets_its_default():
    newer = make_dataclass("Step", [("length", float), ("tries", int, 7)])
    assert decode(encode(Step(0.5), ROOT), newer, ROOT) == newer(0.5, 7)


def test_only_plain_data_is_stored_and_only_named_classes_are_built():
    for value in (print, np.array([print])):
        with pytest.raises(TypeError, match="not plain data"):
            encode(value, ROOT)
    with pytest.raises(KeyError, match="Step"):
        decode(encode(Step(1.0), ROOT), Pair, ROOT)
