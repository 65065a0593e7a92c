"""Columns packed small for the page. `report/packed.js` unpacks them."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints

_MISSING = 1  # as the digits of a number, which are otherwise 0 or at least 10


def rounded(name: str, values: Floats, digits: int, in_logs: bool = False) -> dict[str, Ints]:
    """Each number's first digits with its sign, and the power of ten of the first digit.

    `in_logs`: the values are the numbers' logarithms, since a p-value can be too small for a float.
    """
    is_number = np.isfinite(values) & (in_logs | (values != 0))
    safe = np.where(is_number, values, 1)
    logs = safe if in_logs else np.log10(np.abs(safe))
    power = np.floor(logs)
    first = np.round(10 ** (logs - power + digits - 1))
    carried = first == 10**digits
    first = np.where(carried, first / 10, first) * (1 if in_logs else np.sign(safe))
    first = np.where(is_number, first, np.where(values == 0, 0, _MISSING))
    power = np.where(is_number, power + carried, 0)
    return {name: first.astype(np.int64), f"{name}_power": power.astype(np.int64)}


def pack(texts: Mapping[str, Any], columns: Mapping[str, Any]) -> str:
    """Base64 of a zlib stream: a line of JSON, and then the columns of whole numbers.

    A column is counted from its least value, and stored as all its lowest bytes, then all the next
    ones, and so on. Bytes of one rank are alike, so they compress well.
    """
    layout, planes = {}, []
    for name, column in columns.items():
        values = np.asarray(column).astype(np.int64)
        least = int(values.min()) if len(values) else 0
        width = (int((values - least).max(initial=0)).bit_length() + 7) // 8
        layout[name] = len(values), least, width
        planes.append((values - least).astype("<i8").view(np.uint8).reshape(-1, 8)[:, :width].T)
    header = json.dumps({"texts": texts, "layout": layout}, separators=(",", ":"))
    stream = b"".join([header.encode(), b"\n", *(plane.tobytes() for plane in planes)])
    return base64.b64encode(zlib.compress(stream, 4)).decode()
