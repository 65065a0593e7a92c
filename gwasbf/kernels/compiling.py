"""Compile kernels on first use. numba is imported only for one that is not in the cache.

So no module may import numba as it loads. A helper waits as a `Deferred` until a kernel needs it.
"""

import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

from gwasbf.core.late import LateModule
from gwasbf.kernels.code_cache import cache_path, host_features, read_code, store_code
from gwasbf.kernels.machine_code import LoadedKernel, MachineCode, flattened, is_tested_here
from gwasbf.kernels.plain_numba import dispatcher

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

IS_DIRECT = is_tested_here()  # whether kernels are called without numba
_compile_lock = threading.Lock()
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


numba, cgutils, extending = map(LateModule, ("numba", "numba.core.cgutils", "numba.extending"))


class Deferred:
    """Stands in compiled code for the function or intrinsic that `make` returns."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = functools.cache(make)

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        made, context = self.make(), cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(made)


@functools.cache
def processor_features() -> str:
    """The instruction sets that numba compiles for, such as `+avx2,-avx512f`."""
    if (chosen := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return chosen
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic":
        return ""
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        return host_features().replace("+avx", "-avx")
    return host_features()


def _field_type(field: Any) -> str:
    """NumPy's name for one of LLVM's types."""
    name = str(field)
    if name.endswith("*") or name == "ptr":
        return "uintp"
    return {"double": "float64", "float": "float32"}.get(name) or f"int{int(name[1:])}"


def _result_type(kind: Any) -> Any:
    if kind == numba.void:
        return None
    if isinstance(kind, numba.types.BaseAnonymousTuple):
        return [_number_type(each) for each in kind]
    return _number_type(kind)


def _number_type(kind: Any) -> str:
    if (name := str(numba.types.unliteral(kind))) not in ("int64", "uint64", "float64"):
        raise TypeError(f"a kernel returns 64-bit numbers, not {name}; give it arrays to fill")
    return name


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> MachineCode:
    types = tuple(map(numba.typeof, arguments))
    compiled = numba.njit([types], fastmath=False, **_OPTIONS)(function).overloads[types]
    library, context = compiled.library, compiled.target_context
    if library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} holds an address, which another process cannot use")
    module = library._final_module
    symbols = (
        each for each in (*module.functions, *module.global_variables) if each.is_declaration
    )
    return MachineCode(
        compiled.fndesc.llvm_func_name,
        [each.name for each in symbols if not each.name.startswith("llvm.")],
        [_field_type(field) for field in context.get_arg_packer(types).argument_types],
        _result_type(compiled.signature.return_type),
        library._get_compiled_object(),
    )


def _load(function: Callable[..., Any], arguments: tuple[Any, ...], key: Hashable) -> Any:
    """Fresh code is loaded as stored code is, so the cache cannot change a result."""
    path = cache_path(function, (processor_features(), key))
    if not IS_DIRECT:
        return dispatcher(function, arguments, path.with_suffix(""))
    if (code := read_code(path)) is None:
        store_code(path, code := _compile(function, arguments))
    return LoadedKernel(function.__name__, code)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A loop that Python calls, with positional arguments. It runs without the GIL.

    It takes arrays, numbers and tuples of those. It returns nothing, or numbers.
    """
    loaded: dict[Hashable, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        fields: list[Any] = []
        if (key := flattened(arguments, fields)) not in loaded:
            with _compile_lock:
                if key not in loaded:
                    loaded[key] = _load(function, arguments, key)
        return loaded[key](fields) if IS_DIRECT else loaded[key](*arguments)

    return call  # type: ignore[return-value]


def _deferred_helper(function: Callable[..., Any], fastmath: bool | set[str]) -> Any:
    return Deferred(lambda: numba.njit(fastmath=fastmath, **_OPTIONS)(function))


def helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function that kernels call."""
    return _deferred_helper(function, False)


def vector_helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper whose sums may be reordered and fused, so that they vectorise. NaN stays NaN."""
    return _deferred_helper(function, {"reassoc", "contract", "nsz"})


def intrinsic(typed: Callable[..., Any]) -> Any:
    """As numba's."""
    return Deferred(lambda: extending.intrinsic(typed))
