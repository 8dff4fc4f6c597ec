"""A queue of panes whose total is known at all times, though nothing is ever subtracted.

The queue is two stacks, end to end in one linked list. An entry in the back holds its own pane, and one more
entry holds the sum of the back. An entry in the front holds its pane and all later ones in the front. The
total is then the oldest entry merged with the back's sum, and a pane leaves by being unlinked. When the front
runs out, the back becomes the front. Each pane is merged twice, whatever the length of the window.

Each regime of each stream has such a queue, of the panes in which it had rows. All draw on one pool.
"""

import numpy as np

from bsimon.core.arrays import Arrays, Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.moments import Moments, empty, line_offset, merge, new_moments
from bsimon.core.simd import WIDTH

MAX_BYTES = 8 << 30

OLDEST, FIRST_BACK, NEWEST, BACK_SUM, OPEN, TOTAL = range(6)
"""A queue is these entries, 0 standing for none. `OPEN` gathers the pane that has yet to end."""
QUEUE_SIZE = 6

_PANE, _NEXT, _PREVIOUS = range(3)
_FREE_COUNT = _PANE  # The links of entry 0 head the list of free entries and count them.


class Pool:
    """The entries of many queues. It grows on demand, and `moments` and `links` are then new."""

    def __init__(self, columns: int) -> None:
        self.moments = new_moments(columns)
        self.entry_bytes = self.moments.values.nbytes + 4 * 8
        self._buffer, self._offset = np.zeros(self.moments.values.size), 0
        self.links: Ints = np.zeros((1, 3), np.int64)

    def provide(self, wanted: int) -> None:
        """See that at least this many entries are free."""
        lacking = wanted - int(self.links[0, _FREE_COUNT])
        if lacking <= 0:
            return
        old = len(self.links)
        if (old + lacking) * self.entry_bytes > MAX_BYTES:
            raise ValueError(
                f"the windows need more than {MAX_BYTES >> 30} GB of memory; "
                "use a longer step, a shorter window or fewer streams"
            )
        added = max(lacking, old // 8, 16)
        links = np.zeros((added, 3), np.int64)
        links[:, _NEXT] = np.arange(old + 1, old + added + 1)
        links[-1, _NEXT] = self.links[0, _NEXT]
        self.links = np.concatenate([self.links, links])
        self.links[0, _NEXT] = old
        self.links[0, _FREE_COUNT] += added
        counts = np.concatenate([self.moments.counts, np.zeros(added, np.int64)])
        self.moments = self.moments._replace(counts=counts, values=self._extended(old + added))

    def _extended(self, entries: int) -> Floats:
        """The table of values, grown in place to avoid holding it twice, and aligned to a cache line."""
        used, size = self.moments.values.size, self.moments.values.shape[1]
        self._buffer.resize(entries * size + WIDTH, refcheck=False)
        offset = line_offset(self._buffer)
        if offset != self._offset:
            self._buffer[offset : offset + used] = self._buffer[self._offset : self._offset + used]
            self._offset = offset
        return self._buffer[offset : offset + entries * size].reshape(entries, size)

    def release(self, queues: Ints) -> None:
        """Give back the entries of these queues, (..., QUEUE_SIZE), which the caller then empties."""
        _release_all(self.links, self._entries(queues))

    def export(self, queues: Ints) -> Arrays:
        """The queues and their entries, numbered afresh from 1."""
        entries = self._entries(queues)
        order = np.argsort(entries)
        numbers = np.append(0, order + 1)

        def renumbered(references: Ints) -> Ints:
            return np.asarray(numbers[np.searchsorted(entries[order], references, side="right")])

        links = self.links[entries]
        links[:, _NEXT:] = renumbered(links[:, _NEXT:])
        counts, values = self.moments.counts[entries], self.moments.values[entries]
        return {"queues": renumbered(queues), "links": links, "counts": counts, "moments": values}

    def restore(self, state: Arrays) -> Ints:
        """Take in what `export` gave, and return the queues."""
        count = len(state["counts"])
        shapes = state["counts"].shape, state["links"].shape, state["moments"].shape
        if shapes != ((count,), (count, 3), (count, self.moments.values.shape[1])):
            raise ValueError("the stored window does not fit this model")
        _check_links(state["queues"], state["links"])
        self.provide(count)
        entries = np.zeros(count + 1, np.int64)
        _claim_all(self.moments, self.links, entries[1:])
        self.links[entries[1:], _PANE] = state["links"][:, _PANE]
        self.links[entries[1:], _NEXT:] = entries[state["links"][:, _NEXT:]]
        self.moments.counts[entries[1:]] = state["counts"]
        self.moments.values[entries[1:]] = state["moments"]
        return np.asarray(entries[state["queues"]])

    def _entries(self, queues: Ints) -> Ints:
        entries = np.empty(len(self.links), np.int64)
        return entries[: _list_entries(self.links, queues.reshape(-1, QUEUE_SIZE), entries)]


def _check_links(queues: Ints, links: Ints) -> None:
    """Kernels follow links blindly. As exported, each list is a run of entries with one queue at its head."""
    count, numbers = len(links), np.arange(1, len(links) + 1)
    starts = links[:, _PREVIOUS] == 0
    heads = queues[..., [OLDEST, BACK_SUM, OPEN, TOTAL]]
    if (
        np.array_equal(heads[heads != 0], numbers[starts])
        and np.array_equal(links[:, _PREVIOUS], np.where(starts, 0, numbers - 1))
        and np.array_equal(links[:, _NEXT], np.where(np.roll(starts, -1), 0, numbers + 1))
        and np.all((queues >= 0) & (queues <= count))
    ):
        lists = np.append(0, np.cumsum(starts))[queues]
        own = lists[..., OLDEST]
        if np.all(
            (lists[..., NEWEST] == own) & ((lists[..., FIRST_BACK] == own) | (lists[..., FIRST_BACK] == 0))
        ):
            return
    raise ValueError("the stored window's panes do not link up")


@inline
def free_entries(links: Ints) -> int:
    return int(links[0, _FREE_COUNT])


@kernel
def claim(moments: Moments, links: Ints) -> int:
    """An empty entry. The caller has made sure that one is free."""
    entry = links[0, _NEXT]
    links[0, _NEXT] = links[entry, _NEXT]
    links[0, _FREE_COUNT] -= 1
    links[entry, _PANE] = links[entry, _NEXT] = links[entry, _PREVIOUS] = 0
    empty(moments, entry)
    return int(entry)


@inline
def _release(links: Ints, entry: int) -> None:
    if entry:
        links[entry, _NEXT] = links[0, _NEXT]
        links[0, _NEXT] = entry
        links[0, _FREE_COUNT] += 1


@kernel
def seal(moments: Moments, links: Ints, queue: Ints, pane: int) -> None:
    """Put the open entry at the back of the queue. May claim one entry."""
    entry, newest = queue[OPEN], queue[NEWEST]
    links[entry, _PANE], links[entry, _PREVIOUS] = pane, newest
    if newest:
        links[newest, _NEXT] = entry
    else:
        queue[OLDEST] = entry
    if not queue[FIRST_BACK]:
        queue[FIRST_BACK], queue[BACK_SUM] = entry, claim(moments, links)
    merge(moments, queue[BACK_SUM], queue[BACK_SUM], entry)
    queue[NEWEST], queue[OPEN] = entry, 0


@inline
def has_expired(links: Ints, oldest: int, horizon: int) -> bool:
    return bool(oldest != 0 and links[oldest, _PANE] < horizon)


@kernel
def drop_oldest(moments: Moments, links: Ints, queue: Ints) -> None:
    oldest = queue[OLDEST]
    if oldest == queue[FIRST_BACK]:
        entry = links[queue[NEWEST], _PREVIOUS]
        while entry and entry != oldest:
            merge(moments, entry, entry, links[entry, _NEXT])
            entry = links[entry, _PREVIOUS]
        _release(links, queue[BACK_SUM])
        queue[FIRST_BACK] = queue[BACK_SUM] = 0
    queue[OLDEST] = links[oldest, _NEXT]
    _release(links, oldest)
    if queue[OLDEST]:
        links[queue[OLDEST], _PREVIOUS] = 0
    else:
        queue[NEWEST] = 0


@kernel
def add_up(moments: Moments, links: Ints, queue: Ints) -> None:
    """Bring the `TOTAL` entry up to date; an empty queue has none. May claim one entry."""
    if not queue[OLDEST]:
        _release(links, queue[TOTAL])
        queue[TOTAL] = 0
        return
    if not queue[TOTAL]:
        queue[TOTAL] = claim(moments, links)
    front = 0 if queue[OLDEST] == queue[FIRST_BACK] else queue[OLDEST]
    merge(moments, queue[TOTAL], front, queue[BACK_SUM])


@kernel
def _list_entries(links: Ints, queues: Ints, entries: Ints) -> int:
    count = 0
    for regime in range(len(queues)):
        for role in (OLDEST, BACK_SUM, OPEN, TOTAL):
            entry = queues[regime, role]
            while entry:
                entries[count] = entry
                count += 1
                entry = links[entry, _NEXT]
    return count


@kernel
def _claim_all(moments: Moments, links: Ints, entries: Ints) -> None:
    for i in range(len(entries)):
        entries[i] = claim(moments, links)


@kernel
def _release_all(links: Ints, entries: Ints) -> None:
    for i in range(len(entries)):
        _release(links, entries[i])
