"""The entry point, and the one place where an error becomes a line and an exit status."""

import contextlib
import os
import resource
import sys
from typing import NoReturn

import click

from gwasbf.cli.commands import CommandLines
from gwasbf.cli.interrupts import interruptible
from gwasbf.cli.standard_streams import guarded_streams, tell
from gwasbf.core.errors import NO_ROOM, GwasbfError, UsageError
from gwasbf.core.version import __version__
from gwasbf.options.commands import COMMANDS


@click.group(
    commands=CommandLines(dict.fromkeys(COMMANDS)),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gwasbf")
def gwasbf() -> None:
    """Genome-wide association with likelihood-ratio tests, Bayes factors and heritability.

    \b
    Example:
      gwasbf simulate --out study --samples 1000 --snps 5000 --h2 0.5
      gwasbf run --bfile study --pheno study.pheno --covar study.covar --out results
    """


def _fail(message: str, status: int) -> NoReturn:
    tell(f"gwasbf: error: {' '.join(message.splitlines())}\n")
    sys.exit(status)


def main() -> None:
    with contextlib.suppress(ValueError, OSError):  # `{trait}` opens a file for each trait
        resource.setrlimit(
            resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
        )
    try:
        with guarded_streams(), interruptible():
            gwasbf(prog_name="gwasbf", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        _fail(error.format_message(), 2)
    except GwasbfError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted; the output is not written", 1)
    except MemoryError:
        _fail("out of memory; analyse fewer samples or traits, or give the job more memory", 1)
    except OSError as error:
        prefix = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        cure = "make room, or write elsewhere" if error.errno in NO_ROOM else None
        _fail(f"{prefix}{error.strerror or error}; {cure or 'no output file was written'}", 1)
