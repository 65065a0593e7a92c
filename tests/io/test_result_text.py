import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gwasbf.io.tsv import format_header, format_table
from gwasbf.results.writer import file_name_part


def lines(**columns):
    return bytes(format_table(pa.table(columns))).decode().splitlines()


def test_numbers_are_written_as_printf_would():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-307, 307, 20_000)
    values = np.concatenate([values, rng.normal(size=20_000) * 10.0 ** rng.integers(-6, 9, 20_000)])
    edges = [
        9.99999999,
        0.000099999999999,
        99999999.7,
        1e-4,
        1e-5,
        0.1,
        1e15,
        1.7e308,
        5e-324,
        -np.inf,
    ]
    values = np.concatenate([values[values != np.round(values)], values[abs(values) > 1e15], edges])
    assert lines(x=values) == [f"{value:.8g}" for value in values]


def test_whole_numbers_keep_every_digit():
    found = lines(pos=[2_147_483_648_123, -9, None], x=[-0.0, 123456789.0, np.nan])
    assert found == ["2147483648123\t0", "-9\t123456789", "NA\tNA"]


def test_p_is_written_from_its_logarithm():
    strengths = [0, 1, 723.92081875395, np.log10(2), np.nan]
    found = [line.split()[0] for line in lines(p=[0.0] * 5, neg_log10_p=strengths)]
    assert found == ["1", "0.1", "1.2e-724", "0.5", "NA"]


def test_text_survives_tabs_quotes_and_line_breaks():
    names = ["plain", "a\tb", 'say "hi"', "two\nlines", "größe", "007"]
    table = pa.table({"odd\tname": names, "x": np.arange(6.0)})
    text = bytes(format_header(table.column_names)) + bytes(format_table(table))
    assert pd.read_csv(io.BytesIO(text), sep="\t", dtype=str)["odd\tname"].tolist() == names


@pytest.mark.parametrize(
    ("trait", "part"),
    [
        ("../../etc", "_._.._etc"),
        ("/x", "_x"),
        ("..", "_."),
        ("-rf $(a)", "_rf___a_"),
        ("Höhe.2", "Höhe.2"),
    ],
)
def test_a_trait_cannot_steer_its_file(trait, part):
    assert file_name_part(trait) == part


def test_every_kind_of_p_is_written_from_its_log():
    assert lines(p_joint=[0.0], neg_log10_p_joint=[400.0]) == ["1e-400\t400"]
