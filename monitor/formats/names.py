"""What the names of columns suggest, and how a name that a user typed finds its column."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.report import quote

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|#")
_ASIDE = re.compile(r"\(.*?\)|\[.*?\]|(?:GMT|UTC) ?[-+][\d:]+")
_TIME = {"time", "timestamp", "datetime", "date", "ts", "stamp", "epoch", "tstamp", "unixtime"}
_TIME |= {"zeit", "zeitstempel", "datum", "uhrzeit", "fecha", "hora", "tiempo", "heure", "horodatage", "tijd"}
_QUALIFIERS = {"utc", "gmt", "local", "unix", "iso", "elapsed", "relative", "of", "and", "day"}
_QUALIFIERS |= {"event", "sample", "source", "device", "server", "record", "log", "measurement"}
_QUALIFIERS |= {"s", "sec", "secs", "second", "seconds", "min", "minutes", "h", "hours"}
_QUALIFIERS |= {"ms", "millis", "milliseconds", "us", "micros", "ns", "nanos", "ps"}
_TIME_HINTS = _TIME | {"created", "updated", "changed", "received", "uptime", "elapsed", "millis"}
_ABSCISSA = re.compile(r"t([ _]?[(\[]?[mun]?s[)\]]?)?|X_Value")
_COUNTER = re.compile(r"#|unnamed \d+|(row|record|entry|seq|sequence)( (no|nr|num|number))?|recno|idx|index")
_COUNTS = {"step", "frame", "cycle", "sample", "counter", "iteration", "tick"}
_TAG = re.compile(
    r"(tag|node|entity|sensor|metric|field|topic|channel|variable|signal|parameter|point|item)"
    r"( ?(name|id|path))?|name|measurement"
)
_VALUE = re.compile(r"(tag |sensor )?(value|val|reading)|state|wert|payload")
_REMARK = re.compile(r"(data )?(quality|status|type|unit)( code)?|table|result|qos|retain")


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """`sampleTime (UTC)` is ("sample", "time")."""
    return tuple(word.lower() for word in _WORD.findall(_ASIDE.sub(" ", name[:200])))


MACHINES = {"machine", "device", "asset", "host", "hostname", "instance", "station", "serial", "stream"}
MACHINES |= {"unit", "pump", "engine", "motor", "turbine", "vehicle", "equipment", "trajectory", "key"}
_FILLERS = {"id", "name", "no", "nr", "number", "operating", "operation", "op"}


def names_time(name: str) -> bool:
    """Whether the name says that this is the time of the row, as `cycle_time` does not."""
    own = set(words(name.rpartition(".")[2]))
    return bool(own & _TIME) and own <= _TIME | _QUALIFIERS


def hints_at_time(name: str) -> bool:
    return not _TIME_HINTS.isdisjoint(words(name)) or name.endswith(("_at", "At")) or names_abscissa(name)


def names_abscissa(name: str) -> bool:
    """`t` is time in a laboratory, but `T` is a temperature."""
    return bool(_ABSCISSA.fullmatch(name))


def names_counter(name: str) -> bool:
    """Whether the name is that of a row number or an id. `Id` alone is a motor's direct-axis current."""
    own = words(name)
    return bool(_COUNTER.fullmatch(" ".join(own))) or (own[-1:] == ("id",) and name != "Id")


def hints_at_counter(name: str) -> bool:
    return not _COUNTS.isdisjoint(words(name))


def names_tag(name: str) -> bool:
    return bool(_TAG.fullmatch(" ".join(words(name))))


def names_value(name: str) -> bool:
    return bool(_VALUE.fullmatch(" ".join(words(name))))


def names_remark(name: str) -> bool:
    """Whether the column, in a long table, only describes the reading beside it."""
    return bool(_REMARK.fullmatch(" ".join(words(name))))


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def label_columns(fields: FieldsConfig) -> frozenset[str]:
    """The folded names of the columns that the user gave a part other than that of a number."""
    given = [fields.time, fields.key, fields.state, fields.tag, *(fields.time or "").split(",")]
    return frozenset(fold(name) for name in given if name)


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
    most = 1 + max((name.count(",") for name in names), default=0)
    while pieces:
        for size in range(min(most, len(pieces)), 0, -1):
            if name := find(",".join(pieces[:size]), names, by_position):
                found.append(name)
                break
        else:
            unknown.append(pieces[0])
        del pieces[:size]
    return list(dict.fromkeys(found)), unknown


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


def is_called(name: str, nouns: set[str]) -> bool:
    own = set(words(name.rpartition(".")[2])) - _FILLERS
    return bool(own & nouns) and own <= nouns | MACHINES
