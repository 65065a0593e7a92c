"""Lines that end in many cells of one or two characters, read without being split."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from gwasbf.core.arrays import Ints
from gwasbf.io.text_lines import Chunk

_KEYS = 2**16  # two bytes


def cut_even_cells(chunk: Chunk, separator: str, count: int) -> tuple[Chunk, pa.Array, Ints] | None:
    """The lines without their last `count` cells; those cells' words, and lines × places in them.

    None unless all those cells have the same width.
    """
    text, mark = np.frombuffer(chunk.text, np.uint8), separator.encode()
    ends = np.flatnonzero(text == ord("\n"))
    if len(ends) < chunk.n_lines or b'"' in chunk.text:
        return None
    step = int(ends[0]) - chunk.text.rfind(mark, 0, ends[0])
    starts, cuts = np.append(0, ends[:-1] + 1), ends - count * step
    if step not in (2, 3) or (cuts <= starts).any():
        return None
    cells = sliding_window_view(text, count * step)[cuts].reshape(len(ends), count, step)
    if (cells[:, :, 0] != ord(mark)).any():
        return None
    keys = cells[:, :, 1:].view(f"<u{step - 1}")[:, :, 0].astype(np.intp)
    used = np.flatnonzero(np.bincount(keys.ravel()))
    words = [key.to_bytes(step - 1, "little") for key in used.tolist()]
    if not all(word.isascii() and word.split() == [word] and mark not in word for word in words):
        return None
    places = np.zeros(_KEYS, np.uint16)
    places[used] = np.arange(len(used))
    spans = zip(starts.tolist(), cuts.tolist(), strict=True)
    rest = b"".join(chunk.text[start:cut] + b"\n" for start, cut in spans)
    return Chunk(rest, chunk.first_line, len(ends)), pa.array(words, pa.string()), places.take(keys)
