"""The run record: the JSON beside a result, which says what was run, on what, with what outcome."""

import datetime
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypedDict

from gwasbf.core.errors import GwasbfError
from gwasbf.io.input_stamps import status_as_read
from gwasbf.io.json_text import to_plain
from gwasbf.io.text_lines import open_bytes

FORMAT, FORMAT_VERSION = "gwasbf-run", 1
RECORD_SUFFIX = ".run.json"
Section: TypeAlias = dict[str, Any]


class PartIdentity(TypedDict, total=False):
    """What `merge` and --resume compare. A digest is keyed by what a message calls it."""

    shard: Sequence[int] | None
    study: dict[str, str]  # equal in all parts of a result
    job: dict[str, str]  # equal in all shards of one run
    modified: dict[str, int]  # each input's time, in nanoseconds
    chromosomes: dict[str, int]  # each one's rank in the genotype files
    autosomes: int | None
    numbered_sex_chromosome: bool
    not_autosomal: list[str]  # of `chromosomes`
    spans: dict[str, list[int]]  # of a kinship: each chromosome's first and last position


@dataclass(frozen=True)
class RunRecord:
    """A section that is None is not written. A table without a record has an empty, false one."""

    version: str = ""
    command: str = ""
    finished: str = ""
    options: Section = field(default_factory=dict)
    inputs: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: Section = field(default_factory=dict)
    traits: dict[str, Section] = field(default_factory=dict)
    covariates: Sequence[str] | None = None
    top_hits: list[Section] | None = None
    solver: str | None = None
    approximation: Section | None = None  # the iterative solver's effort, by trait
    components: list[Section] | None = None  # of `pca`
    accuracy: Section | None = None  # of `predict`, by trait
    note: str | None = None
    scan: Section | None = None  # the record of the scan that this table comes from
    part: PartIdentity | None = None
    merged_from: list[str] | None = None
    output: Section | None = None  # the size and checksum of the file that it describes
    as_read: Section | None = field(default=None, repr=False)  # with any section that we don't know

    def __bool__(self) -> bool:
        return bool(self.command)

    @classmethod
    def from_json(cls, stated: Any) -> "RunRecord":
        """A section of the wrong type, as an edit can leave it, counts as absent."""
        if not isinstance(stated, dict):
            return cls()
        sections = {
            name: stated[name]
            for name, empty in vars(cls()).items()
            if name in stated and (empty is None or isinstance(stated[name], type(empty)))
        }
        return replace(cls(**sections), as_read=stated)

    def to_json(self) -> Section:
        sections = {name: value for name, value in vars(self).items() if value is not None}
        sections.pop("as_read", None)
        if self.command == "posterior":  # null there says that the scan had no record
            sections["scan"] = self.scan
        return to_plain({"format": FORMAT, "format_version": FORMAT_VERSION} | sections)

    @property
    def of_scan(self) -> "RunRecord":
        """The record of the scan itself, also where `posterior` has rewritten the table since."""
        return self.from_json(self.scan) if self.command == "posterior" else self

    @property
    def predates_saddlepoint(self) -> bool:
        """Whether a release without the correction of tails wrote the scan, or began it."""
        return self.command in ("assoc", "settest") and "no_saddlepoint" not in self.options

    @property
    def has_valid_tails(self) -> bool:
        return self.options.get("no_saddlepoint") is False

    @property
    def is_of_more_traits(self) -> bool:
        """With `{trait}`, its counts and top hits are of all the run's files."""
        output = self.output or {}
        return "trait" in output and output.get("of", len(self.traits)) != 1

    @property
    def max_p(self) -> float | None:
        """The scan's --max-p: its table then lacks the rows with a larger `p`."""
        return self.of_scan.option("max_p")

    @property
    def ploidy(self) -> int:
        """Of the scan's samples, and 2 for haploids."""
        return self.of_scan.counts.get("ploidy", 2)

    def hidden_tests(self) -> dict[str, int]:
        """With --max-p, how many tests each trait of the table had. Some may have no row."""
        if self.max_p is None:
            return {}
        scan = self.of_scan
        only = (self.output or {}).get("trait") or (scan.output or {}).get("trait")
        tests: dict[str, Any] = {
            name: scan.of_trait(name).get("tests") for name in ([only] if only else scan.traits)
        }
        if not tests or not all(isinstance(count, int) for count in tests.values()):
            raise GwasbfError(
                "the run record of a scan with --max-p lacks its numbers of tests; restore it"
            )
        return tests

    def option(self, name: str) -> Any:
        return self.options.get(name)

    def of_trait(self, name: str) -> Section:
        return self.traits.get(name) or {}


def timestamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def describe_input(path: str) -> Section:
    if (status := status_as_read(path)) is None:
        return {"path": path}
    modified = timestamp(status.st_mtime)
    return {"path": os.path.abspath(path), "bytes": status.st_size, "modified": modified}


def read_record(table_path: str) -> RunRecord:
    """The run record beside a table."""
    path = table_path + RECORD_SUFFIX
    if not os.path.isfile(path):
        return RunRecord()
    try:
        with open_bytes(path) as stream:
            record = json.load(stream)
    except (ValueError, RecursionError):
        raise GwasbfError(
            f"{path} is damaged, or is not a run record; restore it or remove it"
        ) from None
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int) or record.get("format") != FORMAT:
        raise GwasbfError(f"{path} is not a run record of gwasbf; restore it or remove it")
    if version > FORMAT_VERSION:
        raise GwasbfError(
            f"{path} has format version {version}, and this gwasbf reads up to {FORMAT_VERSION}; "
            "upgrade gwasbf"
        )
    return RunRecord.from_json(record)
