"""JSON from the values that we hold, NumPy's among them."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gwasbf.options.kinds import is_frame


def to_plain(value: Any) -> Any:
    if type(value) in (int, str):
        return value
    if isinstance(value, dict):
        if {*map(type, value.values())} <= {int}:  # as where a record lists thousands of contigs
            return dict(zip(map(str, value), value.values(), strict=True))
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if is_frame(value):
        return f"<table of {len(value)} rows>"
    return value if isinstance(value, str | int | float | None) else str(value)


def encode_json(value: Mapping[str, Any]) -> bytes:
    return json.dumps(to_plain(value), indent=2, allow_nan=False).encode() + b"\n"
