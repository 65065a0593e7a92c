"""`plot genotype`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow.compute as pc
from scipy import stats

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.variants import Row, name_of, rows_named
from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.study import Trait
from gwasbf.figures.genotype import GenotypePanel, draw_genotypes, genotype_size
from gwasbf.figures.style import shortened
from gwasbf.io.genotypes.marker_maps import COUNTED
from gwasbf.io.tables.names import with_commas
from gwasbf.kernels.packed import dense
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.loader import load_study
from gwasbf.study.study import Study

MOST_PANELS = 36
_SCALES = {"rank-normal": "inverse normal", "log": "log"}


def _variants(options: PlotOptions, cohort: Cohort) -> Iterator[int]:
    """A name may stand for each ALT allele of a site."""
    listed = cohort.genotypes.variants
    with_comma = listed["snp"].filter(pc.match_substring(listed["snp"], ",")).to_pylist()
    for name in with_commas(options.snp, {*with_comma}, "--snp"):
        found = np.intersect1d(np.flatnonzero(rows_named(listed, name)), cohort.chosen)
        if not len(found):
            where = " in --region" if options.region else ""
            raise GwasbfError(
                f"--snp: {cohort.genotypes.files[0]} has no variant {name!r}{where}; give an ID "
                f"such as {listed['snp'][0].as_py()!r}, or CHR:POS"
            )
        yield from found.tolist()


def _genotype_names(variant: Row, haploid: Bools) -> list[str]:
    """For 0, 1 and 2 copies. A haploid sample counts as a homozygote, as in the scan."""
    other, effect = (shortened(variant[name], 7) for name in ("other_allele", "effect_allele"))
    names = [f"{other}/{other}", f"{other}/{effect}", f"{effect}/{effect}"]
    for index, allele in ((0, other), (2, effect)):
        if haploid.any():
            names[index] = allele if haploid.all() else f"{names[index]}, {allele}"
    return names


def _adjusted(y: Floats, copies: Floats, covariates: Floats) -> Floats:
    """Less the covariates' part, fitted beside the SNP so that it takes none of its effect."""
    centred = covariates - covariates.mean(axis=0)
    centred /= np.where(centred.any(axis=0), np.abs(centred).max(axis=0), 1)
    design = np.column_stack([centred, copies - copies.mean()])
    return y - centred @ np.linalg.lstsq(design, y - y.mean())[0][:-1]


def _shares(groups: list[Floats]) -> Floats:
    """With the intervals of Wilson (1927)."""
    tests = [stats.binomtest(int(cases.sum()), len(cases)) for cases in groups]
    return np.array([(each.statistic, *each.proportion_ci(method="wilson")) for each in tests]).T


def _panel(options: PlotOptions, study: Study, trait: Trait, number: int) -> GenotypePanel:
    cohort, variants = study.cohort, np.array([number])
    (variant,) = cohort.genotypes.describe(variants).to_pylist()
    copies = dense(cohort.genotypes.read(variants))[0] / cohort.ploidy.per_copy()
    known = ~np.isnan(copies) & ~np.isnan(trait.values)
    if not known.any():
        raise GwasbfError(f"no sample has both {trait.name} and a genotype at {name_of(variant)}")
    copies, y = copies[known], trait.values[known]
    scale = [_SCALES[options.transform]] if options.transform else []
    if trait.binary:
        y, scale = (y == trait.known.max()) * 1.0, ["share of cases", "95% CI"]
    elif study.covariates.names:
        y, scale = _adjusted(y, copies, study.covariates.values[known]), [*scale, "adjusted"]
    haploid = cohort.ploidy.haploids(Inheritance(cohort.genome.inheritance[number]))[known]
    names, x_title = _genotype_names(variant, haploid), shortened(name_of(variant), 24)
    is_unnamed = variant["effect_allele"] == COUNTED
    if cohort.ploidy.level > 2 or (is_unnamed and not haploid.any()):
        names = [str(count) for count in range(cohort.ploidy.level + 1)]
        of = "" if is_unnamed else f" of {shortened(variant['effect_allele'], 7)}"
        x_title = f"Copies{of} at {x_title}"
    classes = np.floor(copies + 0.5)
    shown = [index for index in range(len(names)) if (classes == index).any()]
    groups = [y[classes == index] for index in shown]
    x_title += "" if np.allclose(classes, copies, atol=1e-4) else "\n(dosage, rounded)"
    return GenotypePanel(
        trait.name,
        f"({', '.join(scale)})" if scale else "",
        x_title,
        [names[index] for index in shown],
        groups,
        _shares(groups) if trait.binary else None,
    )


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    of_study = options.replace(pheno_name=options.trait or options.pheno_name or None)
    study = load_study(of_study, machine, quantitative=True)
    variants = list(dict.fromkeys(_variants(options, study.cohort)))
    if (count := len(variants) * len(study.traits)) > MOST_PANELS:
        raise UsageError(
            f"these SNPs and traits make {count:,} panels, and a figure holds {MOST_PANELS}; "
            "choose fewer with --snp and --trait"
        )
    if study.covariates.names and any(trait.binary for trait in study.traits):
        log.warning("A share of cases is drawn as it was counted, not adjusted for covariates.")
    panels = [_panel(options, study, t, number) for number in variants for t in study.traits]
    draw = partial(draw_genotypes, panels=panels, colours=options.colors, size=options.point_size)
    return Drawing(*genotype_size(count), draw)
