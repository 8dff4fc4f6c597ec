"""How a block of rows divides among streams and panes."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Ints


class Pieces(NamedTuple):
    """Consecutive stretches of a block whose rows are grouped by stream. Each array has shape (pieces,).

    Every row is in exactly one piece, and every piece lies within one pane of one stream. A piece may be
    empty: a window of time closes only when a later row has come.
    """

    slot: Ints
    start: Ints
    stop: Ints
    closes: Flags
    """A window closes after this piece. Results for windows come in the order of these pieces."""
    row: Ints
    """How many rows the stream has had, up to the end of this piece."""
    time: Ints
    """Of the stream's last row up to the end of this piece; 0 without times."""
    closed_by: Ints
    """Where `closes`: the row whose arrival did it, `stop` for a step of time and otherwise `stop - 1`."""
    seals: Flags
    """The pane ends with this piece. It always does where a window closes."""
    pane: Ints
    """Where the pane began: the time of its first row, or for a window of rows that row's number from 0."""
    horizon: Ints
    """Where `seals`: panes that began before this are in no window from here on."""

    @staticmethod
    def whole(start: int, stop: int) -> "Pieces":
        """Rows of the stream in slot 0, as one piece that closes nothing."""
        zero, no = np.zeros(1, np.int64), np.zeros(1, np.bool_)
        return Pieces(zero, zero + start, zero + stop, no, zero, zero, zero, no, zero, zero)
