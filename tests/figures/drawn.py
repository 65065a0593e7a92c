"""Reading the numbers and words back from a figure."""

import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd


def null_scan(size, seed=0, chromosomes=10, trait="y"):
    rng = np.random.default_rng(seed)
    strength = -np.log10(rng.random(size))
    frame = {"trait": trait, "chrom": (np.arange(size) * chromosomes // size + 1).astype(str)}
    frame |= {"pos": 1000 + 500 * (np.arange(size) % (size // chromosomes)), "effect_allele": "A"}
    frame |= {"snp": [f"rs{j}" for j in range(size)], "eaf": 0.3, "n": 900, "beta": 0.1, "se": 0.1}
    return pd.DataFrame(frame | {"neg_log10_p": strength, "log10_bf": strength - 1, "ppa": 0.0})


def svg_texts(path):
    return [node.text for node in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def dots(axes, markers="o"):
    """Points × 2, from left to right."""
    points = np.vstack(
        [line.get_xydata() for line in axes.lines if line.get_marker() in {*markers}]
    )
    return points[np.lexsort(points.T[::-1])]


def levels(axes):
    return {line.get_label(): line.get_ydata()[0] for line in axes.lines if line.is_dashed()}


def names(axes):
    """Each label, with the point that it belongs to."""
    return {text.get_text(): text.xy for text in axes.texts}


def ticks(axes):
    return [label.get_text() for label in axes.get_xticklabels()]


def key(holder):
    legend = holder.legends[0] if hasattr(holder, "legends") else holder.get_legend()
    return [text.get_text() for text in legend.get_texts()]
