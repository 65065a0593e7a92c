"""The one join by sample ID, for genotype files, kinships, tables and lists."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints, as_bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Samples
from gwasbf.core.log import log
from gwasbf.core.messages import first_few

FAM_COLUMNS = ("FID", "IID", "PAT", "MAT", "SEX")


@dataclass(frozen=True)
class Ids:
    origin: str
    iid: pa.Array
    fid: pa.Array | None
    lines: Ints | None = None  # without them, messages count samples from 1
    unit: str = "sample"
    listed: pa.Array | None = None  # with those that a filter dropped, which still mark a data row
    sid: pa.Array | None = None

    @classmethod
    def of(cls, samples: Samples) -> "Ids":
        iid, fid, listed, sid = (
            None if texts is None else pa.array(texts, pa.string())
            for texts in (samples.iid, samples.fid, samples.listed, samples.sid)
        )
        return cls(samples.origin, iid, fid, listed=listed, sid=sid)

    @cached_property
    def are_distinct(self) -> bool:
        """By IID alone."""
        return len(self.iid.unique()) == len(self.iid)

    def joined(self, between: str) -> pa.Array:
        if self.fid is None:
            return self.iid
        return pc.binary_join_element_wise(self.fid, self.iid, between)

    def show(self, rows: Ints | list[int]) -> str:
        texts = self.joined(" ").take(pa.array(rows, pa.int64())).to_pylist()
        return ", ".join(repr(text[:60]) for text in texts) or "no IDs"

    def examples(self) -> str:
        return f"{self.origin} has {self.show(list(range(min(3, len(self.iid)))))}"


@dataclass(frozen=True)
class Join:
    """A number for each ID on either side. Equal numbers mean the same sample."""

    wanted: Ids
    offered: Ids
    wanted_keys: Ints
    offered_keys: Ints

    @cached_property
    def found(self) -> Bools:
        """For each wanted sample, whether it is offered."""
        return np.isin(self.wanted_keys, self.offered_keys, kind="table")

    @cached_property
    def used(self) -> Bools:
        """For each offered row, whether it is wanted."""
        return np.isin(self.offered_keys, self.wanted_keys, kind="table")

    def n_shared(self) -> int:
        return int(np.count_nonzero(np.bincount(self.wanted_keys[self.found])))

    def no_overlap(self, cure: str = "") -> GwasbfError:
        return GwasbfError(
            f"no sample IDs in common: {self.offered.examples()}, but {self.wanted.examples()}"
            + (f"; {cure}" if cure else "")
        )

    def repeated_rows(self) -> Ints:
        """The offered rows of the first wanted ID that has several."""
        return _first_repeat(self.offered_keys, self.used)

    def refuse_wanted_repeats(self) -> None:
        _refuse_repeat(self.wanted, _first_repeat(self.wanted_keys, self.found), self.offered)

    def refuse_several_families(self) -> None:
        """For a list, in which an ID may stand for all the samples of one individual."""
        individuals = self.wanted.joined("\0")
        firsts = np.unique(pc.index_in(individuals, individuals).to_numpy())
        rows = firsts[_first_repeat(self.wanted_keys[firsts], self.found[firsts])]
        _refuse_repeat(self.wanted, rows, self.offered)

    def rows(self, cure_for_repeats: str = "") -> Ints:
        """For each wanted sample its offered row, or -1."""
        if not self.found.any():
            raise self.no_overlap()
        _refuse_repeat(self.offered, self.repeated_rows(), self.wanted, cure_for_repeats)
        self.refuse_wanted_repeats()
        row_of_key = np.full(len(self.wanted_keys) + len(self.offered_keys), -1)
        row_of_key[self.offered_keys] = np.arange(len(self.offered_keys))
        rows = row_of_key[self.wanted_keys]
        self._warn_of_other_families(rows)
        return rows

    def warn_of_near_misses(self) -> None:
        """Spreadsheets turn 007 into 7, which would otherwise only lower a count."""
        absent, unused = np.flatnonzero(~self.found), np.flatnonzero(~self.used)
        if not len(absent) or not len(unused):
            return
        near = pc.index_in(
            _loosely(self.offered.iid.take(unused)), _loosely(self.wanted.iid.take(absent))
        )
        near = near.fill_null(-1).to_numpy()
        ours, theirs = absent[near[near >= 0]], unused[near >= 0]
        differ = as_bools(pc.not_equal(self.wanted.iid.take(ours), self.offered.iid.take(theirs)))
        if differ.any():
            log.warning(
                f"{self.offered.origin}: {differ.sum():,} IDs are not matched because their "
                f"spelling differs, such as {self.offered.show(theirs[differ][:1])} for "
                f"{self.wanted.show(ours[differ][:1])}."
            )

    def _warn_of_other_families(self, rows: Ints) -> None:
        if self.wanted.fid is None or self.offered.fid is None:
            return
        if self.wanted.fid.equals(self.wanted.iid) or self.offered.fid.equals(self.offered.iid):
            return
        found = np.flatnonzero(rows >= 0)
        ours, theirs = self.wanted.fid.take(found), self.offered.fid.take(rows[found])
        differ = as_bools(pc.not_equal(ours, theirs))
        if differ.any():
            for fid in (ours, theirs):  # 0 and a copy of the IID stand for no family
                differ &= as_bools(pc.not_equal(fid, "0"))
                differ &= as_bools(pc.not_equal(fid, self.wanted.iid.take(found)))
        if differ.any():
            log.warning(
                f"{self.offered.origin}: {differ.sum():,} samples are matched by IID though their "
                f"FID differs, such as {self.offered.show(rows[found][differ][:1])} for "
                f"{self.wanted.show(found[differ][:1])}."
            )


def match_samples(wanted: Samples, offered: Samples) -> Ints:
    """For each wanted sample its row in `offered`, or -1.

    IIDs are compared, or FID and IID if either side uses an IID in two families. Where one side
    has a single ID, that matches an IID, or else FID_IID. SID decides among an individual's rows.
    """
    join = join_ids(Ids.of(wanted), Ids.of(offered))
    rows = join.rows()
    join.warn_of_near_misses()
    return rows


def join_ids(wanted: Ids, offered: Ids) -> Join:
    if wanted.iid.equals(offered.iid) and wanted.are_distinct:
        keys: tuple[Ints, Ints] = (np.arange(len(wanted.iid)),) * 2
    elif wanted.fid is None:
        keys = _numbered(wanted.iid, _as_single_ids(offered, wanted.iid))
    elif offered.fid is None:
        keys = _numbered(_as_single_ids(wanted, offered.iid), offered.iid)
    else:
        keys = _numbered(wanted.iid, offered.iid)
        if _needs_family(wanted, keys[0]) or _needs_family(offered, keys[1]):
            keys = _numbered(wanted.joined("\0"), offered.joined("\0"))
    if wanted.sid is not None and offered.sid is not None:
        keys = _split_by_sid(keys, _numbered(wanted.sid, offered.sid))
    return Join(wanted, offered, *keys)


def _split_by_sid(keys: tuple[Ints, Ints], sids: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Only an ID that repeats on either side needs its SID to agree."""
    both, sid = (np.concatenate(pair).astype(np.int64) for pair in (keys, sids))
    most = np.maximum(*(np.bincount(side, minlength=len(both)) for side in keys))
    split = np.unique(both * len(both) + np.where(most[both] > 1, sid, 0), return_inverse=True)[1]
    return split[: len(keys[0])], split[len(keys[0]) :]


def _numbered(first: pa.Array, second: pa.Array) -> tuple[Ints, Ints]:
    numbers = pa.concat_arrays([first, second]).dictionary_encode().indices.to_numpy()
    return numbers[: len(first)], numbers[len(first) :]


def _needs_family(ids: Ids, keys: Ints) -> bool:
    if np.bincount(keys).max(initial=0) < 2:
        return False
    named = pc.not_equal(ids.iid, "")
    return len(ids.joined("\0").filter(named).unique()) > len(ids.iid.filter(named).unique())


def _as_single_ids(ids: Ids, singles: pa.Array) -> pa.Array:
    if ids.fid is None:
        return ids.iid
    by_iid = pc.is_in(ids.iid, value_set=singles)
    if pc.all(by_iid).as_py():
        return ids.iid
    joined = ids.joined("_")
    return pc.if_else(pc.or_(by_iid, pc.is_in(joined, value_set=ids.iid)), ids.iid, joined)


def _loosely(ids: pa.Array) -> pa.Array:
    """Also without what R does to a column's name: 33-16 becomes X33.16."""
    plain = pc.replace_substring_regex(pc.utf8_lower(ids), r"^x(\d)", r"\1")
    return pc.replace_substring_regex(plain, r"^0+|\.0*$|[-_ ./:()+#]", "")


def _first_repeat(keys: Ints, relevant: Bools) -> Ints:
    repeated = keys[relevant & (np.bincount(keys)[keys] > 1)]
    return np.flatnonzero(keys == repeated[0]) if len(repeated) else repeated


def _refuse_repeat(ids: Ids, rows: Ints, other: Ids, cure: str = "") -> None:
    if not len(rows):
        return
    numbers = (rows + 1 if ids.lines is None else ids.lines[rows]).tolist()
    where = f"{ids.unit}s {first_few([*map(str, numbers)], 4)}"
    if len(ids.joined("\0").take(rows).unique()) > 1:
        raise GwasbfError(
            f"{ids.origin}, {where}: one ID in {other.origin} fits each of {ids.show(rows[:4])}; "
            "give it both FID and IID, or FID_IID"
        )
    if other.sid is None and ids.sid is not None and len(ids.sid.take(rows).unique()) > 1:
        raise GwasbfError(
            f"{ids.origin}, {where}: the samples of {ids.show(rows[:1])} differ only in SID, which "
            f"{other.origin} lacks; give it a column SID, or keep just one of them"
        )
    raise GwasbfError(
        f"{ids.origin}, {where}: the ID {ids.show(rows[:1])} is repeated; "
        + (cure or "each sample needs an ID of its own")
    )
