"""An option, and a group of them. The command line, the Python signature, both kinds of help and
the run record are all derived from these declarations.

    class Clumping(Options, heading="Clumping"):
        clump_r2: float = option(FRACTION, "Least r² with the lead SNP.", 0.1)

A command's class inherits the groups that it takes, so one object holds all its parsed values.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

from gwasbf.core.errors import UsageError
from gwasbf.options.kinds import Kind

Group = TypeVar("Group", bound="Options")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def word_of(value: Any) -> str:
    """A parsed value as it would be typed."""
    if isinstance(value, tuple):
        return ",".join(map(word_of, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    default: Any = None
    _: dataclasses.KW_ONLY
    metavar: str | None = None  # in place of the kind's
    otherwise: str | None = None  # what happens without it, where no one value says so
    heading: str | None = None  # in place of its group's
    # It applies only beside other options. Giving it elsewhere is then an error even at its
    # default, and the run record holds it only if it was given.
    conditional: bool = False
    all_by_default: bool = False  # so an empty list, which asks for the opposite, is an error
    positional: bool = False
    required: bool = False
    recorded: bool = True

    def __get__(self, options: "Options | None", owner: type) -> Any:
        """A given value hides this one, which is the default."""
        if options is None:
            return self
        is_tuple = self.kind.repeats and not self.kind.keeps_one
        return () if self.default is None and is_tuple else self.default

    @property
    def described(self) -> str:
        default = self.otherwise or (self.default is not None and word_of(self.default))
        return f"{self.help} [default: {default}]" if default and self.kind.metavar else self.help

    def parse(self, name: str, value: Any) -> Any:
        try:
            return self.kind.parse(value)
        except (ValueError, TypeError) as error:
            value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
            shown = f"({type(value).__name__})" if hasattr(value, "shape") else repr(value)[:200]
            raise UsageError(
                f"{name if self.positional else flag(name)} {shown}: {error}"
            ) from None


# Typed as Any, so that a field's annotation can be that of its value.
option: Callable[..., Any] = Option


def varied(original: Any, **changes: Any) -> Any:
    """Another group's option, with another default or other words."""
    return replace(original, **changes)


class Options:
    """Parsed values, each under its flag's name. Only those that were given are stored."""

    declared: ClassVar[dict[str, Option]] = {}
    headings: ClassVar[dict[str, str]] = {}  # of each option in the help

    def __init_subclass__(cls, heading: str = "") -> None:
        cls.headings = {k: v for base in cls.__bases__ for k, v in vars(base)["headings"].items()}
        for name, value in vars(cls).items():
            if isinstance(value, Option):
                cls.headings.setdefault(name, value.heading or heading)
        cls.declared = {name: getattr(cls, name) for name in cls.headings}

    def __init__(self, **values: Any) -> None:
        vars(self).update((name, value) for name, value in values.items() if value is not None)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """None stands for an option that is left out, and so does () for one that repeats."""
        if unknown := [name for name in given if name not in cls.declared]:
            raise UsageError(f"unknown option: {', '.join(unknown)}")
        values = {}
        for name, declared in cls.declared.items():
            value = given.get(name)
            empty = isinstance(value, tuple | list) and not value
            if value is not None and not empty:
                values[name] = declared.parse(name, value)
            elif empty and declared.all_by_default and not (declared.kind.repeats and value == ()):
                raise UsageError(f"{flag(name)} is an empty list; give values, or None for all")
            elif declared.required:
                raise UsageError(f"give {f'the {name}' if declared.positional else flag(name)}")
        return cls(**values)

    def given(self, *names: str) -> dict[str, Any]:
        """The values of those of these options that were given."""
        return {name: vars(self)[name] for name in names if name in vars(self)}

    def only(self, group: type[Group]) -> Group:
        return group(**self.given(*group.declared))

    def replace(self, **changes: Any) -> Self:
        """With None, an option goes back to its default."""
        return type(self)(**vars(self) | changes)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Stop if any of these options was given: none is ever silently ignored."""
        for name, value in self.given(*names).items():
            declared = self.declared[name]
            if declared.conditional or declared.default is None or value != declared.default:
                raise UsageError(f"{flag(name)} {reason}")

    def refuse_each(self, reasons: Mapping[str, str]) -> None:
        for name, reason in reasons.items():
            self.refuse([name], reason)

    def require_distinct(self, *names: str) -> None:
        """Stop if two of these options name one file."""
        paths = self.given(*names).values()
        if len(set(map(os.path.realpath, paths))) < len(paths):
            *others, last = map(flag, names)
            raise UsageError(f"{', '.join(others)} and {last} need different names")

    def as_recorded(self) -> dict[str, Any]:
        return {
            name: None if declared.conditional and name not in vars(self) else getattr(self, name)
            for name, declared in self.declared.items()
            if declared.recorded and not declared.positional
        }
