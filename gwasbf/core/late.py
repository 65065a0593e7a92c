"""Modules that are slow to import, and that many runs never use."""

import importlib
from typing import Any


class LateModule:
    """It is imported when one of its names is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when a tool looks through a module's values
            raise AttributeError(name)
        return getattr(importlib.import_module(self._name), name)
