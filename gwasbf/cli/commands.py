"""The command line's commands, derived from their declarations. Values stay text here."""

import inspect
import itertools
from collections import UserDict, defaultdict
from typing import Any

import click
from click.shell_completion import CompletionItem

from gwasbf.cli.console import run_on_console
from gwasbf.options.base import Option, flag, option
from gwasbf.options.command import OUTPUT
from gwasbf.options.commands import options_of
from gwasbf.options.kinds import SWITCH

_QUIET = option(SWITCH, "Log only warnings.")


class _Flag(click.Option):
    """Leaving out its value, or giving a single-valued one twice, is an error."""

    def __init__(self, name: str, declared: Option) -> None:
        self.kind, metavar = declared.kind, declared.metavar or declared.kind.metavar
        super().__init__(
            [flag(name)],
            metavar=metavar,
            help=declared.described,
            is_flag=metavar is None or None,  # with False, click would let the value be left out
            multiple=metavar is not None,
            callback=None if metavar is None else self._checked,
        )

    def _checked(self, context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> Any:
        # As after `--covar $UNSET`, where the next flag would be taken for the value.
        flags = {word for each in context.command.get_params(context) for word in each.opts}
        if any(value.startswith("-") and value.partition("=")[0] in flags for value in values):
            raise click.UsageError(f"{self.opts[0]} is followed by another option; give its value")
        if self.kind.repeats:
            return values
        if len(values) > 1:
            raise click.UsageError(f"{self.opts[0]} is given {len(values)} times; give it once")
        return values[0] if values else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if self.kind.is_file:
            return [CompletionItem(incomplete, type="file")]
        words = (self.metavar or "").split("|") if "|" in (self.metavar or "") else []
        return [CompletionItem(word) for word in words if word.startswith(incomplete)]


class CommandLine(click.Command):
    def __init__(self, name: str) -> None:
        declared = options_of(name)
        text, _, examples = inspect.cleandoc(declared.__doc__ or "").rpartition("\n\n")
        self.sections: dict[str, list[click.Parameter]] = defaultdict(list)
        arguments: list[click.Parameter] = []
        for heading, options in declared.sections().items():
            for key, each in options.items():
                if each.positional:
                    count, path = -1 if each.kind.repeats else 1, click.Path(readable=False)
                    arguments.append(click.Argument([key], each.required, nargs=count, type=path))
                    text += f"\n\n{key.upper()}: {each.help}"
                else:
                    self.sections[heading].append(_Flag(key, each))
        self.sections[OUTPUT].append(_Flag("quiet", _QUIET))
        super().__init__(
            name,
            callback=lambda **given: run_on_console(name, given),
            params=[*arguments, *itertools.chain(*self.sections.values())],
            help=f"{text}\n\n\b\n{examples}",
            no_args_is_help=True,
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, flags in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([row for each in flags if (row := each.get_help_record(ctx))])


class CommandLines(UserDict[str, Any]):
    """Each is built when it is asked for, since all of them would delay every start."""

    def __getitem__(self, name: str) -> CommandLine:
        if self.data[name] is None:
            self.data[name] = CommandLine(name)
        return self.data[name]
