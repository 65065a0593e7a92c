"""The figure that Python's callers get. Importing this module loads matplotlib."""

import io
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.figure import Figure

_READ_WHILE_SAVING = ("savefig.dpi", "pdf.fonttype", "svg.fonttype", "text.parse_math")


class StyledFigure(Figure):
    """It saves with the settings that it was drawn under, and a notebook shows it."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._saving: Any = {name: rcParams[name] for name in rcParams.keys() & _READ_WHILE_SAVING}

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with rc_context(self._saving):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=130)
        return image.getvalue()
