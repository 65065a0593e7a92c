"""What the logistic mixed model's two solvers say of their fits."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.log import log
from gwasbf.models.glmm.trait_null import TraitNull
from gwasbf.models.mixed import MixedNull
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.logistic.pql import MOST_TAU, latent_share
from gwasbf.study.trait_groups import LISTED_TRAITS

RECORDED = ("tau", "tau_se", "structure_axes", "dispersion")


def described(null: TraitNull) -> dict[str, Any]:
    """For the run record and a saved null's header."""
    se = null.tau_se if math.isfinite(null.tau_se) else None
    values = null.tau, se, null.axes.shape[1], null.dispersion
    return {"h2": latent_share(null.tau), **dict(zip(RECORDED, values, strict=True))}


def joined(parts: Sequence[Estimates], cases: Floats, tau: Sequence[float]) -> Estimates:
    """Variants × traits, with the columns that describe each null. `cases` is traits × samples."""
    found, n_cases = Estimates.join(parts, axis=1), cases.sum(axis=1)
    constant = {"n": cases.shape[1], "n_cases": n_cases, "n_controls": cases.shape[1] - n_cases}
    constant["h2"] = np.array([latent_share(each) for each in tau])
    for name, values in constant.items():
        found.columns[name] = np.full(found.notes.shape, values, float)
    found.mark(~np.isnan(found.columns["beta"]) & (np.array(tau) >= MOST_TAU), Note.H2_CAPPED)
    return found


class GlmmNull(MixedNull):
    def _adopt(self, fits: Mapping[int, Mapping[str, Any]]) -> None:
        """`fits` has what `described` gives, by the trait's index."""
        fits = {index: {"dispersion": 1.0, **fit} for index, fit in fits.items()}
        self._recorded = {i: {name: fit[name] for name in RECORDED} for i, fit in fits.items()}
        self.tau: dict[int, float] = {index: fit["tau"] for index, fit in fits.items()}
        self.dispersion: dict[int, float] = {i: fit["dispersion"] for i, fit in fits.items()}
        self.h2 = {index: fit["h2"] for index, fit in fits.items()}
        for index in sorted(fits)[:LISTED_TRAITS]:
            log.info(
                f"{self.study.traits[index].name}: τ = {self.tau[index]:.3g} under the null model, "
                f"which is h² = {self.h2[index]:.3f} on the latent scale."
            )

    def saved_trait(self, trait_index: int) -> dict[str, Any]:
        return super().saved_trait(trait_index) | {"model": "glmm"} | self._recorded[trait_index]

    def summary(self, trait_index: int) -> dict[str, Any]:
        return super().summary(trait_index) | self._recorded[trait_index]
