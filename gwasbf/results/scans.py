"""What the commands that follow a scan share: checks of its table, and its thresholds."""

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.tables.names import with_commas
from gwasbf.options.command import ReadsScan
from gwasbf.results.reader import ResultTable
from gwasbf.results.record import RunRecord
from gwasbf.results.sumstats import open_sumstats

ALPHA = 0.05
WEAK_P, FEWEST_TESTS = 0.1, 5  # so many tests without a weak one suggest a filter


def choose_traits(
    present: Collection[str], wanted: Sequence[str], origin: str, flag: str = "--trait"
) -> list[str]:
    wanted = with_commas(wanted, present, flag)
    if absent := [name for name in wanted if name not in present]:
        raise GwasbfError(
            f"{flag}: {origin} has no trait {some(absent)}; its traits are {some(present, 12)}"
        )
    return list(dict.fromkeys(wanted or present))


def warn_of_shard(scan: ResultTable) -> None:
    if scan.record.of_scan.option("shard"):
        log.warning(
            f"{scan.origin} is one shard of a scan, and is taken for the whole. Join the shards "
            "with `gwasbf merge` first."
        )


@contextlib.contextmanager
def open_scan(
    options: ReadsScan, needed: Iterable[str], twice: bool = False
) -> Iterator[ResultTable]:
    """A scan, of any tool, with these columns. `twice` is as `open_results` takes it."""
    with open_sumstats([options.results], options, twice=twice, repeats=True) as (scan,):
        scan.require(needed, "assoc")
        warn_of_shard(scan)
        yield scan


def refuse_max_p(scan: ResultTable, need: str) -> None:
    """`need` names what cannot do without the other rows."""
    if (max_p := scan.record.max_p) is not None:
        raise GwasbfError(
            f"{scan.origin} is a scan with --max-p {max_p:g}, and {need} needs every row; "
            "scan the traits that you want again, without --max-p"
        )


def refuse_other_codings(scan: ResultTable, use: str) -> None:
    """`use` comes before the words "additive effects"."""
    coding = scan.record.of_scan.option("coding") or "additive"
    if coding != "additive" or scan.has("beta_dom") or scan.has("beta_main"):
        raise GwasbfError(
            f"{scan.origin} is a scan with --interaction or another --coding, and {use} additive "
            "effects; give an additive scan"
        )


def filtered_traits(
    scan: ResultTable, tests: Mapping[str, int], weak: Mapping[str, int]
) -> list[str]:
    """Those whose rows look cut by p. `weak` counts each trait's tests with p above `WEAK_P`."""
    total, record = sum(tests.values()), scan.record
    if record.max_p is not None or total == record.of_scan.counts.get("rows_tested"):
        return []
    # After --max-p, thousands of traits may have a row or two each.
    fewest = 1 if total >= FEWEST_TESTS and not any(weak.values()) else FEWEST_TESTS
    return [trait for trait, count in tests.items() if count >= fewest and not weak[trait]]


def refuse_polyploid(record: RunRecord, use: str, cure: str) -> None:
    """`use` names what counts two alleles in each sample."""
    if record.ploidy > 2:
        raise GwasbfError(
            f"the scan is of samples with a ploidy of {record.ploidy}, and {use} holds only for "
            f"diploids; {cure}"
        )


def warn_of_filter(
    scan: ResultTable, tests: Mapping[str, int], weak: Mapping[str, int], harm: str
) -> None:
    if cut := filtered_traits(scan, tests, weak):
        log.warning(
            f"{scan.origin} has no p above {WEAK_P} for {some(cut)}. "
            f"If it was filtered by p, {harm}."
        )


def fitting_record(scan: ResultTable, best: dict[str, float]) -> RunRecord:
    """The table's record, unless it disagrees with these traits' largest −log10 p.

    Writing a scan with `>` over an older one leaves the older record in place.
    """
    record = scan.record.of_scan
    stated: dict[str, float] = {}
    for hit in record.top_hits or ():
        stated.setdefault(hit["trait"], hit["neg_log10_p"])
    known = record.traits or best
    for trait, strength in best.items():
        if trait not in known or not math.isclose(
            stated.get(trait, strength), strength, rel_tol=1e-4
        ):
            if record.max_p is not None:  # without it, the tests would be counted from the rows
                raise GwasbfError(
                    f"the run record of {scan.origin} is of a scan with --max-p, and does not fit "
                    f"its rows of {trait}; give the table as that scan wrote it, or remove a "
                    "record that is another run's"
                )
            log.warning(
                f"The run record of {scan.origin} does not fit its rows of {trait}, so it is not "
                "used. The table was filtered, or another run wrote it."
            )
            return RunRecord()
    return scan.record


@dataclass(frozen=True)
class Threshold:
    neg_log10_p: float
    log10_bf: float | None  # only permutations give one
    basis: str

    @classmethod
    def of(cls, record: RunRecord, trait: str, n_tests: int) -> "Threshold":
        """The run's own, from permutations, or else Bonferroni's. `n_tests` counts the rows."""
        if record.max_p is not None:
            n_tests = record.of_scan.of_trait(trait)["tests"]
        found = record.of_scan.of_trait(trait).get("threshold")
        if not found:
            basis = f"Bonferroni, {ALPHA:.0%} over {n_tests:,} tests"
            return cls(math.log10(max(n_tests, 1) / ALPHA), None, basis)
        same_priors = record.command != "posterior"
        basis = f"{found['alpha']:.0%} from {found['permutations']:,} permutations"
        return cls(found["neg_log10_p"], found["log10_bf"] if same_priors else None, basis)
