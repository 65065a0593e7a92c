"""SciPy's linear algebra, for the modules that every scan imports. Only mixed models use it."""

from scipy import special  # noqa: F401  It loads SciPy's BLAS, whose threads can then be limited.

from gwasbf.core.late import LateModule

linalg, blas, lapack = map(LateModule, ("scipy.linalg", "scipy.linalg.blas", "scipy.linalg.lapack"))
