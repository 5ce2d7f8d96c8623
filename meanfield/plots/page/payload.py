"""The data that a page's script unpacks: JSON, and beside it the bytes of every array that the JSON mentions."""

import base64
import gzip
import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from meanfield.arrays import Array

type Json = dict[str, Any]

_EFFORT = 4  # of gzip's 9; more takes several times as long, for a few per cent
_ALIGNMENT = 8  # bytes, which a typed array of doubles needs


class Change(StrEnum):
    """How an array depends on the frame that is shown."""

    NONE = "none"
    BY_FRAME = "by frame"  # its first axis counts the frames
    GROWING = "growing"  # (paths, frames), of which the part up to the frame is shown


@dataclass(frozen=True, eq=False)
class Packed:
    values: Array
    change: Change = Change.NONE


def packed(values: Array, dimensions: int = 1) -> Packed:
    """An array that has one more axis than its `dimensions` if it changes by frame. Infinities become gaps."""
    finite = np.where(np.isfinite(values), values, np.nan).astype(float)
    return Packed(finite, Change.BY_FRAME if finite.ndim > dimensions else Change.NONE)


def compressed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, _EFFORT, mtime=0)).decode()


def encode(content: Json) -> dict[str, str]:
    """The two parts, by the ids of the elements that hold them. An array that occurs twice is stored once."""
    data, places = bytearray(), dict[int, int]()

    def stored(item: Any) -> Any:
        if not isinstance(item, Packed):
            return item.tolist()
        values = item.values
        if id(values) not in places:
            places[id(values)] = len(data)
            data.extend(values.tobytes() + bytes(-values.nbytes % _ALIGNMENT))
        return {"offset": places[id(values)], "type": values.dtype.name, "shape": values.shape, "change": item.change}

    return {
        "content": compressed(json.dumps(content, default=stored, allow_nan=False).encode()),
        "arrays": compressed(data),
    }
