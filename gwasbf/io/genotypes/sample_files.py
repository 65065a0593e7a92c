"""The files that list genotyped samples: .fam, .psam and Oxford's .sample."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints, Texts
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import SEX_CODES, UNKNOWN_SEX, Samples
from gwasbf.core.log import log
from gwasbf.io.genotypes.columns import first_row, line_of_row, numbered_rows, read_columns
from gwasbf.io.sample_ids import FAM_COLUMNS
from gwasbf.io.tables.cells import Column


def _sexes(codes: pa.Array | pa.ChunkedArray | None, n_samples: int) -> Ints:
    if codes is None:
        return np.full(n_samples, UNKNOWN_SEX, np.int8)
    known = pc.index_in(pc.ascii_lower(codes), pa.array([*SEX_CODES])).fill_null(-1)
    return np.array([*SEX_CODES.values(), UNKNOWN_SEX], np.int8)[known.to_numpy()]


def _refuse_repeats(samples: Samples, where: Callable[[int, int], str]) -> Samples:
    if len(set(samples.iid)) == len(samples):
        return samples
    names = samples.iid if samples.fid is None else samples.fid + " " + samples.iid
    if samples.sid is not None:
        names = names + " " + samples.sid
    seen: dict[str, int] = {}
    for row, name in enumerate(names):
        if seen.setdefault(name, row) != row:
            raise GwasbfError(
                f"{samples.origin}, {where(seen[name], row)}: the sample {name!r} is repeated; "
                "give each sample its own ID"
            )
    return samples


def embedded_samples(path: str, ids: list[str]) -> Samples:
    """Samples that a VCF or BGEN file names itself, by one ID each."""
    samples = Samples.named(path, ids, None)
    return _refuse_repeats(samples, lambda first, second: f"samples {first + 1} and {second + 1}")


def labelled_samples(columns: Mapping[str, Column]) -> Samples:
    """Samples that a matrix names, by `iid`, and perhaps by `fid` and `sex`."""
    ids, texts = columns["iid"], {k: v.cells.to_numpy(False) for k, v in columns.items()}
    if (unnamed := texts["iid"] == "").any():
        raise GwasbfError(
            f"{ids.origin}, {ids.unit} {ids.lines[unnamed.argmax()]}: calls without a sample's ID; "
            "give each sample its own"
        )
    sex = _sexes(columns["sex"].cells if "sex" in columns else None, len(unnamed))
    return _refuse_repeats(
        Samples(ids.origin, texts["iid"], texts.get("fid"), sex),
        lambda first, second: f"{ids.unit}s {ids.lines[first]} and {ids.lines[second]}",
    )


def _read(path: str, skip: int, names: list[str], quoted: bool = False) -> Samples:
    """Columns that are not named as a .fam's first five, as SID or not at all are traits."""
    kept = {i: name for i, name in enumerate(names) if name not in ("PAT", "MAT", "")}
    if len(set(kept.values())) < len(kept):
        raise GwasbfError(f"{path}: two columns have the same name; rename one")
    parsed = read_columns(path, skip, len(names), dict.fromkeys(kept, pa.string()))
    if quoted:  # by R's write.table
        parsed = [pc.utf8_trim(cells, '"') for cells in parsed]
    by_name = dict(zip(kept.values(), parsed, strict=True))
    sex = _sexes(by_name.pop("SEX", None), len(by_name["IID"]))
    columns = {name: cells.to_numpy() for name, cells in by_name.items()}
    iid, fid, sid = columns.pop("IID"), columns.pop("FID", None), columns.pop("SID", None)
    samples = _refuse_repeats(
        Samples(path, iid, fid, sex, columns, sid=sid),
        lambda *rows: "lines " + " and ".join(str(line_of_row(path, skip, row)) for row in rows),
    )
    if "SID" in samples.id_columns():
        log.warning(
            f"{path}: some samples differ only in SID, so they are of one individual. Each counts "
            "as a sample, unless --remove lists it with its SID."
        )
    return samples


def read_fam(path: str) -> Samples:
    line, fields = first_row(path)
    if len(fields) < len(FAM_COLUMNS):
        raise GwasbfError(
            f"{path}, line {line}: expected FID, IID, father, mother, sex and trait, "
            f"between spaces or tabs, and found {len(fields)} fields"
        )
    is_header = [field.lstrip("#").upper() for field in fields[:2]] == ["FID", "IID"]
    traits = [f"PHENO{number + 1}" for number in range(len(fields) - len(FAM_COLUMNS))]
    return _read(path, line if is_header else line - 1, [*FAM_COLUMNS, *traits])


def read_psam(path: str) -> Samples:
    for line, fields in numbered_rows(path):
        if fields[0].upper() in ("#FID", "#IID"):
            fields[0] = fields[0][1:]
            known = (*FAM_COLUMNS, "SID")
            names = [name.upper() if name.upper() in known else name for name in fields]
            if "IID" not in names:
                raise GwasbfError(f"{path}, line {line}: the header has no IID column")
            return _read(path, line, names)
        if not fields[0].startswith("#"):
            break
    return read_fam(path)


def read_oxford_sample(path: str) -> Samples:
    """IDs and sex. The first column is the ID, or the family's if ID_2 follows it."""
    rows = ((line, [each.strip('"') for each in fields]) for line, fields in numbered_rows(path))
    (_, header), (line, kinds) = next(rows, (1, [])), next(rows, (2, []))
    if kinds[:1] != ["0"] or not set("".join(kinds).upper()) <= set("0DCPB"):
        raise GwasbfError(
            f"{path}, line {line}: a .sample file has a line of column names, "
            "then one of column types, such as 0 0 0 D"
        )
    has_two_ids = len(header) > 1 and kinds[1:2] == ["0"] and header[1].lower() != "missing"
    ids = ["FID", "IID"] if has_two_ids else ["IID"]
    others = ["SEX" if name.upper() == "SEX" else "" for name in header[len(ids) :]]
    return _read(path, line, ids + others, quoted=True)


def _spellings(samples: Samples) -> Iterator[Texts]:
    """The ways in which programs make a BGEN file's one ID from a .sample file's IDs."""
    iid, fid = samples.iid, samples.fid
    yield iid
    if fid is not None:
        yield fid
        yield from (fid + between + iid for between in "_ :-")
    yield from (iid + "_" + iid, "0_" + iid)


def _is_sorted(samples: Samples, rows: Bools) -> bool:
    """As text, by either ID."""
    columns = (ids[rows].tolist() for ids in (samples.iid, samples.fid) if ids is not None)
    return any(ids == sorted(ids) and ids[0] != ids[-1] for ids in columns)


def check_order(samples: Samples, path: str, own_ids: list[str]) -> None:
    """A .sample file names the genotypes by position, so it must not have been reordered.

    It may exchange some IDs, which is how a mix-up of samples is corrected.
    """
    if own_ids == samples.iid.tolist():
        return
    n, place_of = len(own_ids), {own: place for place, own in enumerate(own_ids)}
    if len(place_of) < n:  # placeholders, which tell no sample from another
        return
    places = (np.array([place_of.get(each, -1) for each in ids]) for ids in _spellings(samples))
    best = max(places, key=lambda at: (len(np.unique(at[at >= 0])), np.sum(at == np.arange(n))))
    moved = np.flatnonzero((best >= 0) & (best != np.arange(n)))
    if not len(moved):
        return
    row, shared = moved[0], len(np.unique(best[best >= 0]))
    example = f"{samples.iid[row]!r} is sample {row + 1:,} here and {best[row] + 1:,} there"
    # Numbers can be shared by chance, above all where a file numbers its samples.
    numbered = any(own_ids == [*map(str, range(first, first + n))] for first in (0, 1))
    most_moved = 2 * len(moved) > max(n, 4) and not numbered
    is_shared = shared == n or (2 * shared > n and not numbered)
    if most_moved or (is_shared and len(moved) > 2 and _is_sorted(samples, best >= 0)):
        raise GwasbfError(
            f"{samples.origin} has the IDs of {path} in another order ({example}); put its rows "
            "in the BGEN file's order, or leave out --sample"
        )
    log.warning(
        f"{samples.origin} renames the samples of {path} by position, though {len(moved):,} of "
        f"its IDs stand elsewhere in that file ({example}). Check that it was not sorted."
    )
