"""The report's section on each locus's effect in each environment."""

from functools import partial

from gwasbf.commands.report.cells import add_table
from gwasbf.commands.report.tables import SmallTable
from gwasbf.figures.environments import draw_effects, effects_height, locus_effects
from gwasbf.figures.page import Page
from gwasbf.figures.style import png_of

MOST_DRAWN, IN_ONE_FIGURE, MOST_EFFECTS = 18, 2, 2000
_OF_LOCUS = ("trait", "snp", "chrom", "pos", "effect_allele", "found_by", "beta_main", "p_main")
_OF_EFFECT = ("trait", "snp", "environment", "n", "effect_allele", "beta", "se", "p")


def add_effects(page: Page, table: SmallTable) -> None:
    loci = locus_effects(table.rows)
    add_table(page, [each.locus for each in loci], (*_OF_LOCUS, "p_gxe"), keys=2)
    for first in range(0, min(len(loci), MOST_DRAWN), IN_ONE_FIGURE):
        some = loci[first : first + IN_ONE_FIGURE]
        image = png_of(partial(draw_effects, loci=some), effects_height(some))
        names = " and ".join(each.locus["snp"] for each in some)
        page.image(image, f"The effect of {names} in each environment", few_colours=True)
    if len(loci) > MOST_DRAWN:
        page.paragraph(f"The first {MOST_DRAWN} of {len(loci):,} loci are drawn.", aside=True)
    page.heading("Each environment")
    add_table(page, table.rows.to_pylist(), _OF_EFFECT, keys=3, most=MOST_EFFECTS)
