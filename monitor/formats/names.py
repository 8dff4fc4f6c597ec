"""How a name that a user typed finds its column."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain

from bsimon.monitor.formats.report import quote


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def find(given: str, names: Collection[str], by_position: bool = False) -> str | None:
    """The one column that `given` means."""
    if given in names:
        return given
    matches = [name for name in names if fold(name) == fold(given)]
    if len(matches) == 1:
        return matches[0]
    if by_position and re.fullmatch(r"\s*[1-9][0-9]{0,5}\s*", given) and int(given) <= len(names):
        return list(names)[int(given) - 1]
    return None


@lru_cache(maxsize=256)
def respelled(given: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    """`given`, spelled as in `known` wherever just one name of each differs only in letter case or space."""
    exact = set(given).intersection(known)
    ours, theirs = ([name for name in each if name not in exact] for each in (given, known))
    ours_alike, theirs_alike = Counter(map(fold, ours)), Counter(map(fold, theirs))
    sole = {fold(name): name for name in theirs if ours_alike[fold(name)] == theirs_alike[fold(name)] == 1}
    return tuple(name if name in exact else sole.get(fold(name), name) for name in given)


def find_all(given: Iterable[str], names: Collection[str], by_position: bool) -> tuple[list[str], list[str]]:
    """The columns meant, and the entries that mean none.

    A list is typed with commas, which names may also hold: neighbours are tried together first.
    """
    pieces, found, unknown = list(given), [], []
    most = 1 + max((name.count(",") for name in names), default=0) if len(pieces) > 1 else 1
    while pieces:
        for size in range(min(most, len(pieces)), 0, -1):
            if name := find(",".join(pieces[:size]), names, by_position):
                found.append(name)
                break
        else:
            angle = [find(pieces[0] + part, names) for part in (".cos", ".sin")]
            found += filter(None, angle)
            unknown += [] if any(angle) else pieces[:1]
        del pieces[:size]
    return list(dict.fromkeys(found)), unknown


def expanded(given: tuple[str, ...], names: Collection[str]) -> tuple[str, ...]:
    """With `tags.*` as all the members of that object, in the order of the alphabet."""
    members = (
        sorted(n for n in names if n.startswith(own[:-1])) if own.endswith(".*") else [own] for own in given
    )
    return tuple(chain.from_iterable(members)) or given


def split(given: str, names: Collection[str], by_position: bool) -> tuple[str, ...]:
    """The columns meant by a list with commas, and as they were typed those that mean none."""
    if whole := find(given, names, by_position):
        return (whole,)
    return tuple(find(piece, names, by_position) or piece.strip() for piece in given.split(","))


def no_such_column(given: str, names: Collection[str]) -> str:
    folded = {fold(name)[:200]: name for name in names}
    nearest = difflib.get_close_matches(fold(given), folded, n=1)
    advice = f"did you mean {quote(folded[nearest[0]])}?" if nearest else f"there are {listed(names)}"
    return f"there is no column {quote(given)}; {advice}"


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(quote(name) for name in list(names)[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A name for every column: `unnamed_3` for an empty one, `flow_2` for a second `flow`."""
    taken: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        unique = name = " ".join(name.split()) or f"unnamed_{position}"
        while unique in taken:
            taken[name] += 1
            unique = f"{name}_{taken[name]}"
        taken[unique] = 1
    return tuple(taken)
