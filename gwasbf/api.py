"""The Python functions, with their signatures and docstrings, derived from the declarations."""

import functools
import inspect
import os
import re
import textwrap
import traceback
import warnings
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from gwasbf.commands import execute
from gwasbf.core.errors import GwasbfWarning
from gwasbf.core.log import on_warning
from gwasbf.options.base import Option, flag
from gwasbf.options.command import Command
from gwasbf.options.commands import options_of

_PACKAGE = os.path.dirname(__file__) + os.sep


def offered(declared: type[Command]) -> dict[str, Option]:
    """In the order of the help, after any positional argument."""
    options = (item for section in declared.sections().values() for item in section.items())
    return dict(sorted(options, key=lambda item: not item[1].positional))


def signature_of(declared: type[Command]) -> inspect.Signature:
    parameters = []
    for name, each in offered(declared).items():
        kind = Parameter.POSITIONAL_OR_KEYWORD if each.positional else Parameter.KEYWORD_ONLY
        hint, default = f"{each.kind.hint} | None", None if each.conditional else each.default
        if each.required:
            hint, default = each.kind.hint, Parameter.empty
        parameters.append(Parameter(name, kind, default=default, annotation=hint))
        if each.positional and each.kind.repeats:
            single = hint.partition(" | Sequence")[0]
            parameters.append(Parameter("more", Parameter.VAR_POSITIONAL, annotation=single))
    result = f"{declared.returns[0]} | None" if declared.writes else declared.returns[0]
    return inspect.Signature(parameters, return_annotation=result)


def docstring_of(declared: type[Command]) -> str:
    def paragraph(text: str, indent: str = "    ") -> str:
        def keyword(match: re.Match[str]) -> str:
            return match[0] if match[1] is None else f"`{match[1].replace('-', '_')}`"

        text = re.sub(r"`[^`]*`|--([a-z][\w-]*)", keyword, text)
        return textwrap.fill(text, 92, initial_indent=indent, subsequent_indent=indent)

    *about, _ = inspect.cleandoc(declared.__doc__ or "").split("\n\n")
    lines = [*(paragraph(text, "") + "\n" for text in about), "Parameters", "----------"]
    for name, each in offered(declared).items():
        lines += [f"{name} : {each.kind.hint}", paragraph(each.described)]
    result, meaning = declared.returns
    if declared.writes:
        meaning += f" None with {' or '.join(map(flag, declared.writes))}, which takes its place."
    if result == "DataFrame":
        meaning += ' The run record is in `attrs["run"]`.'
    return "\n".join([*lines, "", "Returns", "-------", result, paragraph(meaning)])


def _warn_caller(text: str) -> None:
    """At the line that called gwasbf, however deep the warning arose."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    ours = [depth for depth, file in enumerate(files, 1) if file.startswith(_PACKAGE)]
    warnings.warn(text, GwasbfWarning, stacklevel=ours[-1] + 1)


def public_function(command: str) -> Callable[..., Any]:
    declared = options_of(command)
    signature = signature_of(declared)

    def function(*arguments: Any, **keywords: Any) -> Any:
        known = {name: keywords[name] for name in keywords.keys() & signature.parameters}
        given = keywords | signature.bind(*arguments, **known).arguments
        if "more" in given.keys() - keywords.keys():
            names = list(signature.parameters)
            first = given[name := names[names.index("more") - 1]]
            given[name] = [
                *(first if isinstance(first, list | tuple) else [first]),
                *given.pop("more"),
            ]
        warn_once = functools.cache(_warn_caller)
        with on_warning(warn_once):
            return execute(command, given)

    function.__name__ = function.__qualname__ = command
    function.__module__, function.__doc__ = "gwasbf", docstring_of(declared)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
