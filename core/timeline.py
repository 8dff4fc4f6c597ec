"""From the stamps that rows carry to a clock for each stream that never goes back.

A stamp far from its stream's clock is in doubt: it may be a slip, or the first of a new time. Only later
rows can tell, so the row is held until they come. If they carry on from it, the clock follows; if they carry
on from the old time, it was a stray, and is kept or refused by how far off it was.

Three faults of real senders are allowed for. A clock that stands still is carried on at the stream's usual
pace. A backlog that comes between live rows is kept, and leaves the clock with the live ones. Rows that come
out of order are breaks, since the step from one to the next says nothing of the machine.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.slots import SlotArrays

NO_TIME = np.iinfo(np.int64).min
"""Stands in an array of times for a row that has none."""
HOUR = 3_600 * 10**9
WILD = 10 * 365 * 24 * HOUR
"""No stream pauses for ten years: a longer jump is the fault of a clock."""
GAP = 5.0
"""A pause of more than this many usual gaps between rows is a break."""
CONFIRMING_ROWS = 32
"""A clock that went back, or jumped wildly, is believed once this many rows agree. A pause needs one."""
FROZEN_ROWS = 100
"""A clock stands still once this many rows share a stamp, and `GAP` times as many as ever did before."""
FROZEN_FIRST_ROWS = 1_000
"""The same, while its pace is unknown."""

KEPT, HELD, LATE, EARLY, RESET, FROZEN, FROZEN_FIRST = range(7)
"""What became of a row. The last three are kept too. RESET is the first after its stream's clock was set
anew. With the other two the clock is found to stand still, and its pace is known or is not."""

_PLAUSIBLE_FROM, _PLAUSIBLE_TO = WILD, 11 * WILD  # 1980 to 2080
_LAST_CLOCK = 2**63 - 2**58
_MEMORY = 16
_GAPS_FOR_PACE = 4
_UNSETTLED_ROWS = 8
"""So many rows after one that came late are taken to be out of order too."""
_CLOCK, _LATEST, _STARTED, _GAPS, _SEAM, _ROWS = range(6)
_REPEATS, _MOST_REPEATS, _CARRIED = range(6, 9)
"""Rows that have repeated the latest stamp, the most that ever did, and the time that they were given."""
_PAUSED_AT, _RESUMED_AT = range(9, 11)
"""The last pause that was longer than the allowance. A backlog fills it."""
_STRAYED_TO, _SET_BACK_FROM = range(11, 13)
"""The last stray stamp ahead, and the latest before the clock was set back. Live rows go on from them."""
_UNSETTLED, _MARKS = range(13, 15)
_COUNT, _FIRST, _LAST = range(3)
_FOLLOW, _REBASE, _STAY = range(3)


class Placed(NamedTuple):
    """The rows that go on, in order: a held row goes just before the one that freed it."""

    order: Ints
    """(kept,) indices into the block."""
    number: Ints
    """(kept,) how many rows the stream had passed on before this one."""
    clock: Ints
    """(kept,) never goes back within a stream. It equals the stamp until a clock is set back."""
    before: Ints
    """(kept,) the stream's latest stamp before this row."""
    breaks: Flags
    fate: NDArray[np.int8]
    """(n,) for each row of the block. Hand HELD rows in again, ahead of their stream's next rows."""


class _Rules(NamedTuple):
    timed: bool
    allowance: float
    period: int


class Timeline:
    """The clocks of many streams."""

    def __init__(self, timed: bool = False, allowance: int | None = None, period: int = 1) -> None:
        """Unless `timed`, nothing is measured in time, and only wild stamps are doubted.

        A stray that is late by `allowance` or more is refused. When a clock is set anew it keeps its phase
        within `period`, so that windows still close on the round times of the stamps.
        """
        self._rules = _Rules(timed, float(min(allowance or WILD, WILD)), period)
        self._state = SlotArrays(marks=((_MARKS,), np.int64), usual=((), np.float64), doubts=((3,), np.int64))

    def reserve(self, slots: int) -> None:
        self._state.reserve(slots)

    def clear(self, slots: int | Ints) -> None:
        self._state.clear(slots)

    def export(self, slots: Ints) -> Arrays:
        return self._state.export(slots)

    def restore(self, slots: Ints, state: Arrays) -> None:
        if (marks := state.get("marks")) is not None and marks.shape[1:] == (_ROWS + 1,):  # Formats 1 and 2.
            state = {**state, "marks": np.pad(marks, ((0, 0), (0, _MARKS - _ROWS - 1)))}
        self._state.restore(slots, state)
        self._state["doubts"][slots] = 0

    def rows(self, slots: Ints) -> Ints:
        """How many rows each stream has passed on."""
        return np.asarray(self._state["marks"][slots, _ROWS])

    def latest(self, slots: Ints) -> Ints:
        """Each stream's latest stamp, or `NO_TIME`."""
        marks = self._state["marks"][slots]
        return np.where(marks[:, _STARTED], marks[:, _LATEST], NO_TIME)

    def seam(self, slots: int) -> None:
        """The next row of each of so many streams is from another recording: a break, perhaps earlier."""
        self._state["marks"][:slots, _SEAM] = 1

    def place(self, slots: Ints, stamps: Ints, final: bool = False) -> Placed:
        """Place a block of rows (n,), in order of arrival. If `final`, no more will come, so none is held."""
        count = len(slots)
        order, number, clock, before, links = np.empty((5, count), np.int64)
        placed = Placed(order, number, clock, before, np.empty(count, np.bool_), np.zeros(count, np.int8))
        state = self._state
        kept = _place(
            slots, stamps, final, self._rules, state["marks"], state["usual"], state["doubts"], links, placed
        )
        return Placed(
            order[:kept], number[:kept], clock[:kept], before[:kept], placed.breaks[:kept], placed.fate
        )


@inline
def _distance(stamp: int, origin: int) -> float:
    """A difference that cannot overflow, and is exact wherever that matters."""
    return ((stamp >> 1) - (origin >> 1)) * 2.0 + ((stamp & 1) - (origin & 1))


@inline
def _is_wild(jump: float, usual: float) -> bool:
    return abs(jump) > max(WILD, GAP * usual)


@inline
def _goes_on(stamp: int, origin: int, usual: float) -> bool:
    return origin != 0 and 0 < _distance(stamp, origin) <= GAP * usual


@inline
def _in_doubt(stamp: int, marks: Ints, usual: float, timed: bool) -> bool:
    if stamp == NO_TIME:
        return False
    if not marks[_STARTED]:
        return not _PLAUSIBLE_FROM <= stamp < _PLAUSIBLE_TO
    jump = _distance(stamp, marks[_LATEST])
    if _is_wild(jump, usual):
        return True
    if not timed or marks[_SEAM]:
        return False
    if jump >= 0:
        return jump > max(GAP * usual, HOUR) and not _goes_on(stamp, marks[_STRAYED_TO], usual)
    return -jump >= HOUR or 0 < GAP * usual < -jump


@kernel
def _repeat(row: int, marks: Ints, usual: float, out: Any) -> None:
    """The row has the latest stamp again."""
    marks[_REPEATS] += 1
    has_pace, rows_a_stamp = marks[_GAPS] >= _GAPS_FOR_PACE, marks[_MOST_REPEATS] + 1
    excess = marks[_REPEATS] + 1 - max(FROZEN_ROWS if has_pace else FROZEN_FIRST_ROWS, GAP * rows_a_stamp)
    if excess == 0:
        out.fate[row] = FROZEN if has_pace else FROZEN_FIRST
    if excess >= 0 and has_pace:
        advance = int(min(marks[_REPEATS] * usual / rows_a_stamp, WILD)) - marks[_CARRIED]
        marks[_CLOCK] = min(marks[_CLOCK], _LAST_CLOCK - advance) + advance
        marks[_CARRIED] += advance


@inline
def _emit(row: int, stamp: int, how: int, marks: Ints, usual: float, rules: Any, out: Any, at: int) -> float:
    """Pass a row on as the `at`-th, move its stream's clock, and return the stream's usual gap."""
    place = np.uint64(at)
    out.order[place], out.number[place] = row, marks[_ROWS]
    marks[_ROWS] += 1
    out.before[place] = marks[_LATEST] if marks[_STARTED] else stamp
    broken = marks[_SEAM] != 0
    if stamp == NO_TIME:
        pass
    elif not marks[_STARTED]:
        marks[_STARTED], marks[_CLOCK], marks[_LATEST] = 1, stamp, stamp
    elif how == _STAY:
        marks[_UNSETTLED] = _UNSETTLED_ROWS + 1
    elif stamp == marks[_LATEST]:
        if rules.timed:
            _repeat(row, marks, usual, out)
    else:
        jump = _distance(stamp, marks[_LATEST])
        far = 0 < GAP * usual < abs(jump)
        advance = 0
        returns = far and jump > 0 and rules.timed and _goes_on(stamp, marks[_SET_BACK_FROM], usual)
        is_set_back = jump < 0 and (how == _REBASE or broken or (far and not rules.timed))
        if is_set_back or returns or _is_wild(jump, usual) or 0 < jump <= marks[_CARRIED]:
            marks[_SET_BACK_FROM] = marks[_LATEST] if jump < 0 else 0
            advance = (stamp % rules.period - marks[_CLOCK] % rules.period - 1) % rules.period + 1
            advance = max(advance, int(usual)) if rules.period == 1 else advance
            out.fate[row], broken = RESET, True
        elif jump > 0:
            advance = stamp - marks[_LATEST] - marks[_CARRIED]
            if far and jump >= rules.allowance:
                marks[_PAUSED_AT], marks[_RESUMED_AT] = marks[_LATEST], stamp
            marks[_GAPS] = min(marks[_GAPS] + 1, _MEMORY)
            if jump != usual:  # Most streams are regular, and are spared the division.
                usual += ((GAP * usual if far else jump) - usual) / marks[_GAPS]
            broken |= far
        else:
            marks[_UNSETTLED] = _UNSETTLED_ROWS + 1
        if advance:
            # If about as much time has passed as was carried, the clock did stand, and that is not usual.
            if not 0 < marks[_CARRIED] < 2 * abs(jump):
                marks[_MOST_REPEATS] = max(marks[_MOST_REPEATS], marks[_REPEATS])
            marks[_CLOCK] = min(marks[_CLOCK], _LAST_CLOCK - advance) + advance
            marks[_LATEST], marks[_REPEATS], marks[_CARRIED] = stamp, 0, 0
    if marks[_UNSETTLED]:
        marks[_UNSETTLED], broken = marks[_UNSETTLED] - 1, True
    marks[_SEAM] = 0
    out.clock[place], out.breaks[place] = marks[_CLOCK], broken
    return usual


@kernel
def _release(
    slot: int,
    believed: bool,
    stamps: Ints,
    rules: Any,
    marks: Ints,
    usual: Floats,
    doubts: Ints,
    links: Ints,
    out: Any,
    kept: int,
) -> int:
    """End a stream's doubt, and return how many rows have now been passed on."""
    row, own = doubts[slot, _FIRST], marks[slot]
    for place in range(doubts[slot, _COUNT]):
        jump = _distance(stamps[row], own[_LATEST] if own[_STARTED] else _PLAUSIBLE_FROM)
        is_near = -jump < rules.allowance or own[_PAUSED_AT] < stamps[row] < own[_RESUMED_AT]
        if believed or (own[_STARTED] and is_near and not _is_wild(jump, usual[slot])):
            if jump > 0 and not believed:
                own[_STRAYED_TO] = stamps[row]
            how = _STAY if not believed else _REBASE if place == 0 and jump < 0 else _FOLLOW
            usual[slot] = _emit(row, stamps[row], how, own, usual[slot], rules, out, kept)
            kept += 1
        else:
            out.fate[row] = LATE if jump < 0 else EARLY
        row = links[row]
    doubts[slot] = 0
    return kept


@inline
def _needs_one_witness(stamp: int, marks: Ints, usual: float) -> bool:
    jump = _distance(stamp, marks[_LATEST])
    return not marks[_STARTED] or (jump > 0 and not _is_wild(jump, usual))


@kernel
def _place(
    slots: Ints,
    stamps: Ints,
    final: bool,
    rules: Any,
    marks: Ints,
    usual: Floats,
    doubts: Ints,
    links: Ints,
    out: Any,
) -> int:
    """`doubts` and `links` chain each stream's held rows; `doubts` is all zeros between calls."""
    kept, doubted = 0, False
    for row in range(len(slots)):
        # Unsigned indices spare the check for negative ones.
        slot, stamp = np.uint64(slots[row]), stamps[row]
        own, doubt = marks[slot], doubts[slot]
        if doubt[_COUNT]:
            from_old = abs(_distance(stamp, own[_LATEST])) if own[_STARTED] else WILD
            agrees = stamp != NO_TIME and abs(_distance(stamp, stamps[doubt[_LAST]])) < from_old
            enough = doubt[_COUNT] + 1 >= CONFIRMING_ROWS or _needs_one_witness(
                stamps[doubt[_FIRST]], own, usual[slot]
            )
            if agrees and not enough:
                links[doubt[_LAST]] = row
                doubt[_COUNT], doubt[_LAST] = doubt[_COUNT] + 1, row
                continue
            kept = _release(slots[row], agrees, stamps, rules, marks, usual, doubts, links, out, kept)
        if _in_doubt(stamp, own, usual[slot], rules.timed):
            doubt[_COUNT], doubt[_FIRST], doubt[_LAST] = 1, row, row
            doubted = True
        else:
            usual[slot] = _emit(row, stamp, _FOLLOW, own, usual[slot], rules, out, kept)
            kept += 1

    for row in range(len(slots) if doubted else 0):
        slot = slots[row]
        count = doubts[slot, _COUNT]
        if not count or doubts[slot, _FIRST] != row:
            continue
        if final:
            believed = count > 1 or _needs_one_witness(stamps[row], marks[slot], usual[slot])
            kept = _release(slot, believed, stamps, rules, marks, usual, doubts, links, out, kept)
        else:
            held = row
            for _ in range(count):
                out.fate[held] = HELD
                held = links[held]
            doubts[slot] = 0
    return kept
