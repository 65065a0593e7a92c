"""Checksums, which show that two runs saw the same data, or that a result is as its run left it."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.study import Covariates
from gwasbf.io.input_stamps import probes
from gwasbf.io.json_text import to_plain
from gwasbf.options.kinds import PathLike
from gwasbf.results.record import RunRecord


def digest_of(parts: Iterable[str | bytes | np.ndarray]) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.tobytes()
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()[:24]


def values_digest(values: Floats) -> str:
    """In single precision, since processors differ in the last bit of a transform."""
    known = ~np.isnan(values)
    with np.errstate(over="ignore"):
        return digest_of([known, values[known].astype(np.float32) + np.float32(0)])


def covariates_digests(covariates: Covariates, rows: Ints) -> tuple[str, str]:
    """Of the values, and of which name goes with which. Neither depends on the columns' order."""
    columns = [values_digest(column[rows]) for column in covariates.values.T]
    named = (digest + name for digest, name in zip(columns, covariates.names, strict=True))
    return digest_of(sorted(columns)), digest_of(sorted(named))


def file_digest(path: str) -> str:
    return digest_of(probes(path))


def _checksum(path: PathLike) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def seal_of(record: dict[str, Any]) -> str:
    rest = {name: value for name, value in record.items() if name != "seal"}
    return digest_of([json.dumps(to_plain(rest), sort_keys=True)])


def describe_file(path: PathLike, checksum: int | None = None) -> dict[str, Any]:
    """The file is read, unless its CRC-32 is given."""
    checksum = _checksum(path) if checksum is None else checksum
    return {"bytes": os.path.getsize(path), "crc32": checksum}


def is_as_written(record: RunRecord) -> bool:
    return record.as_read is not None and record.as_read.get("seal") == seal_of(record.as_read)


def damage(described: dict[str, Any], path: str) -> str | None:
    """How the file differs from the one that its record's `output` describes."""
    if not os.path.isfile(path):
        return "is missing"
    if (size := os.path.getsize(path)) != described["bytes"]:
        return (
            f"has {size:,} bytes, and its run wrote {described['bytes']:,}: it is truncated or was "
            "changed"
        )
    if _checksum(path) != described["crc32"]:
        return "does not have the checksum in its record: it is damaged or was changed"
    return None
