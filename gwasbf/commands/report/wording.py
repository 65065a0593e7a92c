"""Lists and ranges, as a sentence has them."""

from collections.abc import Iterable
from typing import Any

from gwasbf.stats.tails import p_text


def listing(items: Iterable[Any], most: int = 12) -> str:
    words = [f"{item:g}" if isinstance(item, float) else str(item) for item in items]
    words = words if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def span(counts: Iterable[int]) -> str:
    """The smallest to the largest, or their one value."""
    ordered = sorted(counts)
    return " to ".join(dict.fromkeys(f"{count:,}" for count in [*ordered[:1], *ordered[-1:]]))


def p_span(strengths: Iterable[float]) -> str:
    """Likewise for p-values, which are given as −log10 p."""
    ordered = sorted(strengths, reverse=True)
    return " to ".join(dict.fromkeys(map(p_text, [*ordered[:1], *ordered[-1:]])))
