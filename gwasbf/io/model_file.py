"""The model file: an archive whose header is a tree of records. Nothing in it is code."""

import dataclasses
import functools
import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from gwasbf.core.errors import GwasbfError
from gwasbf.core.version import __version__
from gwasbf.io.archive import Archive, ArchiveFormat, write_archive
from gwasbf.io.input_stamps import watch

FORMAT = ArchiveFormat("gwasbf-model", 4, "a gwasbf model", "give the file that `fit --out` wrote")
SMALL = 2**20  # bytes. Smaller arrays share a member, or a model of many traits has thousands.
Root = TypeVar("Root")


class _Members:
    """The archive's arrays, each flat. Equal arrays are stored once."""

    def __init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = {}
        self._sizes: dict[str, int] = {}
        self._stored: dict[tuple[bytes, str], tuple[str, int]] = {}

    def add(self, array: np.ndarray) -> dict[str, Any]:
        flat = array.ravel()
        key = hashlib.sha256(flat.data).digest(), flat.dtype.name
        if key not in self._stored:
            name = flat.dtype.name if flat.nbytes < SMALL else str(len(self._parts))
            self._stored[key] = name, self._sizes.get(name, 0)
            self._sizes[name] = self._sizes.get(name, 0) + flat.size
            self._parts.setdefault(name, []).append(flat)
        name, start = self._stored[key]
        return {"array": name, "start": start, "shape": array.shape}

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        for name, parts in self._parts.items():
            yield name, parts[0] if len(parts) == 1 else np.concatenate(parts)


def _encode(value: Any, members: _Members, tags: Mapping[type, str]) -> Any:
    """As JSON, in which every object says what it stands for."""
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        fields = {name: _encode(getattr(value, name), members, tags) for name in names}
        return {"record": tags[type(value)], "fields": fields}
    if isinstance(value, dict):
        return {"map": {key: _encode(item, members, tags) for key, item in value.items()}}
    if isinstance(value, list):
        return [_encode(item, members, tags) for item in value]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"texts": members.add(np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8))}
    if isinstance(value, np.ndarray):
        return members.add(value)
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"number": str(value)}
    return value


def write_model(
    file: Path | BinaryIO, model: Any, tags: Mapping[type, str], version: int = FORMAT.version
) -> None:
    members = _Members()
    header = {"version": __version__, "model": _encode(model, members, tags)}
    write_archive(file, dataclasses.replace(FORMAT, version=version), header, members)


def _decode(archive: Archive, records: dict[str, type]) -> Any:
    member = functools.cache(archive.__getitem__)

    @functools.cache
    def array(name: str, start: int, *shape: int) -> np.ndarray:
        part = member(name)[start : start + math.prod(shape)].reshape(shape)
        return part.copy() if start else part  # packed calls are read as aligned words

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "record" in value:
            return records[value["record"]](**decode({"map": value["fields"]}))
        if "map" in value:
            return {key: decode(item) for key, item in value["map"].items()}
        if "texts" in value:
            return np.array(json.loads(decode(value["texts"]).tobytes()), object)
        if "number" in value:
            return float(value["number"])
        return array(value["array"], value["start"], *value["shape"])

    return decode(archive.header["model"])


def read_model(path: str, root: type[Root], tags: Mapping[type, str]) -> Root:
    """`tags` has the only classes that the file may name."""
    if not os.path.isfile(path):
        raise GwasbfError(f"{path}: no such file; {FORMAT.cure}")
    watch(path, read_once=True)
    archive = Archive(path, FORMAT)
    try:
        model = _decode(archive, {tag: record for record, tag in tags.items()})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        model = None
    if not isinstance(model, root):
        raise GwasbfError(f"{path} is damaged: its header describes no model; {FORMAT.cure}")
    return model
