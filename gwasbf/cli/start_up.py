"""Load the libraries at the least cost. It alters them, so only the command line does this."""

import contextlib
import importlib.util
import os
import sys
from typing import Any

from gwasbf.parallel.machine import address_space, available_threads

_REUSED_BYTES = 30 * 2**20  # glibc follows sizes up to 32 MiB
_ARROW_POOL = "ARROW_DEFAULT_MEMORY_POOL"
_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def prepare_libraries(threads: str | None) -> None:
    """They read the environment as they load."""
    # BLAS starts a thread for each of the node's cores, before it can be told not to.
    if threads and threads.isdecimal():
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, threads))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(available_threads()))
    # NumPy and SciPy each bring a BLAS, whose idle threads would spin on the other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if address_space():  # Arrow's own allocator reserves 1 GiB of it
        os.environ.setdefault(_ARROW_POOL, "system")


class _WithoutPandas:
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _spare_pandas() -> None:
    """Arrow imports pandas to ask whether a list is a Series, which is a quarter of a short run.

    It looks once, and is told that there is none. That suits a command that gives it no Series.
    """
    import pyarrow

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pyarrow.array([""])
    finally:
        sys.meta_path.remove(finder)


def _spare_numpy_tools() -> None:
    """SciPy copies all of NumPy's names, which would load its Fortran and testing tools."""
    import numpy

    for name in ("numpy.f2py", "numpy.testing"):
        if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name.removeprefix("numpy."), module)


def _spare_special_wrappers() -> None:
    """SciPy wraps its special functions for other kinds of array, in a tenth of a short run.

    `from scipy import special` is given the compiled functions alone. Any other name, or any
    other form of import, loads the package as usual.
    """
    import scipy

    name = "scipy.special"
    if name in sys.modules or not (spec := importlib.util.find_spec(name)):
        return
    bare = sys.modules[name] = importlib.util.module_from_spec(spec)
    with contextlib.suppress(ImportError):
        compiled = importlib.import_module(f"{name}._ufuncs")
        vars(bare).update({each: getattr(compiled, each) for each in compiled.__all__})
    del sys.modules[name]
    vars(bare)["__getattr__"] = lambda other: getattr(importlib.import_module(name), other)
    scipy.special = bare


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and its pages must then be cleared again.

    It stops doing so for arrays up to the size of one that it has seen freed. Arrow shares those.
    """
    os.environ.setdefault(_ARROW_POOL, "system")
    bytes(_REUSED_BYTES)


def prepare_for_scan() -> None:
    _keep_freed_memory()
    _spare_pandas()
    _spare_numpy_tools()
    _spare_special_wrappers()
