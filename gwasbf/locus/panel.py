"""One trait at one locus, fitted from its summary statistics with the LD of a panel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.locus.scan_rows import TraitScan
from gwasbf.locus.sets import CredibleSet, credible_sets, least_log10_bf, warn_of_fit
from gwasbf.locus.summaries import effective_sizes, panel_error, z_scores
from gwasbf.locus.window_calls import Outside, WindowCalls
from gwasbf.models.imputation import Calls
from gwasbf.options.credible_sets import SetOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.sumstats import SIZES_CURE
from gwasbf.results.tables import numbers
from gwasbf.stats.ld_mismatch import MOST_EXCESS, Mismatch
from gwasbf.stats.summary_susie import PARTIAL, Summary, widened
from gwasbf.stats.susie import Fit, fit_susie
from gwasbf.study.cohort import Cohort
from gwasbf.study.held_genotypes import held_bytes

REVERSED, MISMATCH, ECHO, UNFIT = "sign_reversed", "ld_mismatch", "echo_of_mismatch", "panel_unfit"
IN_DOUBT = "set_in_doubt"
ODD_SHARE = 0.05  # of SNPs, whose `se` can suggest fewer samples in a scan that lacks none
SLICE = 4096  # samples unpacked at once
NAMED = 10  # SNPs in a warning
LEAST_ALPHA = 1e-3  # of a SNP in an effect that is withheld, for its `pip` to be withheld too
_MATRICES = 6  # of SNPs × SNPs, that are held at once


@dataclass
class PanelFit:
    rows: pa.Table  # those that pass the panel's filters
    own: Bools  # by row: not a rival from another locus
    frequency: Floats  # by row, in the panel
    used: Ints  # the rows of the fit's SNPs
    notes: dict[str, Ints] = field(default_factory=dict)  # the rows that have each
    fit: Fit | None = None  # whose means are in the scan's units
    sets: Sequence[CredibleSet] = ()
    ld_error: float = np.nan
    score_errors: Floats | None = None  # of the fit's SNPs, where their samples differ

    def noted(self, word: str) -> list[str]:
        return self.rows["snp"].take(self.notes.get(word, self.used[:0])).to_pylist()


def _sizes_differ(stated: Floats, effective: Floats) -> bool:
    by_n, by_se = (size < PARTIAL * size.max() for size in (stated, effective))
    return bool(by_n.any() or by_se.mean() > ODD_SHARE)


def _checked(summary: Summary, n_panel: int) -> tuple[Summary, Mismatch]:
    """Covariates or a kinship can part z from the LD of its own samples, as if they were others."""
    found = summary.mismatch()
    if not summary.ld_error and found.is_beyond_chance:
        summary = replace(summary, ld_error=1 / n_panel)
        found = summary.mismatch()
    return summary.allowing_for(found.excess), found


def _echoes(fit: Fit, summary: Summary, kept: Ints, wrong: Ints) -> Bools:
    """The effects that a stronger SNP would explain, were it right and its neighbours wrong."""
    leads = kept[fit.alpha.argmax(axis=1)]
    z, theirs = summary.z[leads, None], summary.z[wrong]
    lent = summary.ld[np.ix_(leads, wrong)] * theirs
    return ((np.abs(theirs) > np.abs(z)) & (lent * z > z**2 / 2)).any(axis=1)


def _warn(label: str, found: PanelFit) -> None:
    if names := found.noted(REVERSED):
        log.warning(
            f"{label}: {counted(len(names), 'SNP')} ({some(names, NAMED)}) can agree with the "
            "panel's LD only under the opposite sign, as if the alleles were swapped. The stated "
            "sign is not used; check the alleles in both files."
        )
    if names := found.noted(MISMATCH):
        log.warning(
            f"{label}: leaving out {counted(len(names), 'SNP')} ({some(names, NAMED)}) whose z "
            "the panel's LD contradicts."
        )
    if ECHO in found.notes:
        log.warning(
            f"{label}: a signal gets no set, since it may only echo a SNP that was left out. "
            "Check that SNP, or use a panel that is nearer to the scan's samples."
        )
    if IN_DOUBT in found.notes:
        log.warning(
            f"{label}: a signal gets no set, since SNPs that lack samples leave its place in "
            "doubt. Use a larger panel, or a scan with the same samples at every SNP."
        )
    if UNFIT in found.notes:
        log.warning(
            f"{label}: the panel's LD does not fit the statistics, so only the strongest effect is "
            "fitted, which needs no LD. Use a panel of the scan's ancestry."
        )


class Panel:
    def __init__(
        self,
        cohort: Cohort,
        options: SetOptions,
        machine: Machine,
        prior_sd: Sequence[float] | None = None,
    ) -> None:
        self._calls, self._machine = WindowCalls(cohort, machine), machine
        self._options, self._prior_sd = options, prior_sd
        self._everyone = np.ones(len(cohort.sex), np.bool_)
        self._last: tuple[Calls, Floats] | None = None

    def _covariance(self, calls: Calls) -> Floats:
        if self._last is None or self._last[0] is not calls:
            total, n = np.zeros((len(calls),) * 2), len(self._everyone)
            for start in range(0, n, SLICE):
                x = calls.centred(slice(start, start + SLICE))
                total += x @ x.T
            self._last = calls, total / n / self._calls.cohort.ploidy.per_copy() ** 2
        return self._last[1]

    def _summary(
        self, scan: TraitScan, found: PanelFit, covariance: Floats
    ) -> tuple[Summary, Floats]:
        """Of the used rows; and their `se` without an effect."""
        rows, variance = found.rows.take(found.used), covariance.diagonal()[found.used]
        ld = covariance[np.ix_(found.used, found.used)] / np.sqrt(np.outer(variance, variance))
        scores, n_panel = z_scores(rows, scan.log_odds), len(self._everyone)
        error = panel_error(rows, scores, found.frequency[found.used], variance, n_panel)
        size = (
            effective_sizes(rows, scores, variance, error, scan.log_odds) if error else scores.size
        )
        inflation = scores.inflation * scan.background
        differ = _sizes_differ(scores.size, size)
        return Summary(scores.z, size, ld, variance, error, inflation, differ), scores.null_se

    def _fit(self, scan: TraitScan, summary: Summary, null_se: Floats, most: int) -> Fit:
        squares = null_se**2 * summary.size * summary.variance  # the trait's variance, by each SNP
        per_sample = 1 / float(np.median(squares)) if scan.log_odds else 1.0
        is_exact = not (summary.ld_error or scan.log_odds or scan.mixed)
        problem = summary.problem(per_sample, int(summary.size.max()) if is_exact else None)
        fit = fit_susie(problem, most, self._prior_sd, least_log10_bf(len(squares), scan.mixed))
        units = np.sqrt(squares * per_sample) if scan.per_allele else np.nan
        return replace(fit, mean=fit.mean * units)

    def _fit_agreeing(self, scan: TraitScan, found: PanelFit, covariance: Floats) -> Fit:
        """It notes the SNPs that disagree, and takes the wrong ones from the used rows."""
        summary, null_se = self._summary(scan, found, covariance)
        (summary, faults), used = _checked(summary, len(self._everyone)), found.used
        found.ld_error, fit = summary.ld_error, None
        if faults.excess < MOST_EXCESS:
            kept, wrong = np.flatnonzero(~faults.wrong), np.flatnonzero(faults.wrong)
            mended = replace(summary, z=np.where(faults.reversed, -summary.z, summary.z))
            agreeing = mended.take(kept)
            fit = self._fit(scan, agreeing, null_se[kept], self._options.max_effects)
        if fit is None or not fit.converged:
            found.notes[UNFIT] = used
            return self._fit(scan, replace(summary, many_proxies=False), null_se, 1)
        if agreeing.many_proxies and agreeing.ld_error:
            found.score_errors = agreeing.score_errors()
        unsigned = faults.reversed | faults.doubtful
        found.notes |= {REVERSED: used[unsigned], MISMATCH: used[wrong]}
        found.used, echoes = used[kept], _echoes(fit, mended, kept, wrong)
        if echoes.any():
            found.notes[ECHO] = found.used[(fit.alpha[echoes] > LEAST_ALPHA).any(axis=0)]
        mean = np.where(unsigned[kept], np.nan, fit.mean)
        return replace(fit, alpha=fit.alpha[~echoes], log10_bf=fit.log10_bf[~echoes], mean=mean)

    def _find_sets(self, found: PanelFit, fit: Fit, calls: Calls) -> None:
        """It allows for the errors of borrowed scores, and notes the sets that this costs."""
        own = found.own[found.used]
        found.fit, found.sets = fit, credible_sets(fit, calls, own, self._options)
        if found.score_errors is None:
            return
        narrow, found.fit = found.sets, widened(fit, found.score_errors)
        found.sets = credible_sets(found.fit, calls, own, self._options)
        left = {each.effect for each in found.sets}
        if lost := [each.members for each in narrow if each.effect not in left]:
            found.notes[IN_DOUBT] = found.used[np.unique(np.concatenate(lost))]

    def fit(
        self, label: str, scan: TraitScan, variants: Ints, outside: Outside | None = None
    ) -> PanelFit:
        """`scan` is on the panel, and has a row for each of the `variants`, which ascend."""
        size, n = len(variants), len(self._everyone)
        self._machine.require(
            2 * held_bytes(self._calls.cohort.genotypes, size)
            + 8 * size * (_MATRICES * size + 2 * min(n, SLICE)),
            f"Fine-mapping {size:,} SNPs in {label}",
            "give a narrower --region or --flank-kb, or --maf",
        )
        passing, calls = self._calls.passing(variants, self._everyone, outside)
        rows = scan.rows.take(np.searchsorted(scan.rows["variant"].to_numpy(), passing))
        varies, own = calls.tally.sum_squares[:, 0] > 0, np.isin(passing, variants)
        found = PanelFit(rows, own, calls.tally.eaf[:, 0], np.flatnonzero(varies))
        found.notes["monomorphic"] = np.flatnonzero(~varies)
        if not varies.any():
            log.warning(f"{label} has no SNP that varies and passes the filters.")
            return found
        if not (numbers(rows, "n")[varies] > 0).any():
            raise GwasbfError(f"{scan.origin} has no sample size in {label}; {SIZES_CURE}")
        fit = self._fit_agreeing(scan, found, self._covariance(calls))
        self._find_sets(found, fit, calls.take(found.used))
        _warn(label, found)
        warn_of_fit(label, fit, found.sets, self._options.max_effects)
        return found
