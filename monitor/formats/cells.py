"""Cells to numbers and labels, a column at a time."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import count, repeat

import numpy as np
import polars as pl

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.batch import Labels
from bsimon.monitor.formats.schema import Decimal
from bsimon.monitor.formats.units import QUANTITY, SWITCHES, scale_of

MISSING = frozenset(
    {"", "-", "--", "---", "?", ".", "null", "nil", "none", "na", "n/a", "n.a.", "#n/a", "<na>", "\\n", "nat"}
    | {"nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity", "unavailable", "unknown", "undefined"}
    | {"missing", "bad", "error", "#value!", "#div/0!", "#num!", "#ref!"}
)

# A number as people write it: with groups of thousands, either decimal mark, and junk or a remark after it.
_GAP = "['\u2019 \u00a0\u202f]"
_GROUPS = (
    r"(?:,[0-9]{3}){1,3}(?:\.[0-9]*)?|(?:\.[0-9]{3}){1,3}(?:,[0-9]*)?|"
    f"(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]*)?"
)
_WRITTEN = (
    f"^'?([-+\u2212]?(?:[0-9]{{1,3}}(?:{_GROUPS})|[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[ed][-+]?[0-9]+)?)"
    r"(?:\s*(?:%|°[cf]?))?[\s\x00-\x1f;,|*\\]*(?:(?:#|//).*)?$"
)
WRITTEN_NUMBER = re.compile(_WRITTEN, re.IGNORECASE)
GROUPED_BY_COMMA = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
GROUPED_BY_POINT = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0*")
_LEDGER_NEGATIVE = r"^\(([0-9][0-9.,]*)\)$|^([0-9][0-9.,]*)-$"
_NOT_FINITE = r"^[-+]?1[.,]#[a-z]+[0-9]*$"
"""As programs on Windows write it: 1.#INF, -1.#IND."""
_FEW = 32
_FEW_ROWS = 512
_JUNK = " ;," + "".join(map(chr, range(32)))
_REMARKED = re.compile(r"(-?[0-9][0-9.]*)\s+(?:#|//).*")


def to_numbers(column: pl.Series, decimal: Decimal, unit: str | None = None) -> tuple[Floats, str | None]:
    """The readings, NaN where there is none, and a cell that was neither a number nor marked as missing.

    A cell with a unit is converted to `unit`, or else to its own without a prefix.
    """
    if type(column.dtype) is pl.Float64:
        return column.to_numpy(), None
    if column.dtype != pl.String:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64).to_numpy(), None
        column = column.cast(pl.String)
    if column.null_count() == len(column):
        return np.full(len(column), np.nan), None
    plain = column.cast(pl.Float64, strict=False)
    if decimal == "," or plain.null_count() == len(plain):
        return _read_distinct(column, decimal, unit)
    if plain.null_count() == column.null_count():
        return plain.to_numpy(), None
    numbers, rest = plain.to_numpy(writable=True), plain.is_null()
    numbers[rest.to_numpy()], strange = _read_distinct(column.filter(rest), decimal, unit)
    return numbers, strange


def _read_distinct(column: pl.Series, decimal: Decimal, unit: str | None) -> tuple[Floats, str | None]:
    codes, cells = factorise(column)
    # A column of words repeats the same few from batch to batch.
    few = len(cells) <= _FEW and sum(map(len, cells)) < 2000
    numbers, strange = (_read_few if few else _read)(tuple(cells), decimal, unit)
    return np.append(numbers, np.nan)[codes], strange


def _read(texts: tuple[str, ...], decimal: Decimal, unit: str | None) -> tuple[Floats, str | None]:
    cells = pl.Series(texts, dtype=pl.String)
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace(_LEDGER_NEGATIVE, "-${1}${2}").str.replace(_NOT_FINITE, "nan")
    numbers = np.full(len(text), np.nan)
    written = text.str.contains(_WRITTEN)
    if written.any():
        numbers[written.to_numpy()] = _written_numbers(text.filter(written), decimal)
    if (switches := text.is_in(list(SWITCHES))).any():
        numbers[switches.to_numpy()] = [SWITCHES[word] for word in text.filter(switches)]
    if (measured := cells.str.contains(QUANTITY) & ~written).any():
        figures, units = cells.filter(measured).str.extract_groups(QUANTITY).struct.unnest().get_columns()
        codes, distinct = factorise(units)
        scales = np.array([scale_of(own, unit) for own in distinct])
        numbers[measured.to_numpy()] = _written_numbers(figures, decimal) * scales[codes]
    strange = np.isnan(numbers) & ~text.is_in(list(MISSING)).to_numpy()
    return numbers, cells[int(strange.argmax())] if strange.any() else None


_read_few = lru_cache(maxsize=1024)(_read)


def _written_numbers(text: pl.Series, decimal: Decimal) -> Floats:
    number = pl.col("number")
    comma_is_decimal = number.str.contains(r"^[^,]*,[^,.]*$") | number.str.contains(r"\..*\.")
    if decimal == ".":
        comma_is_decimal &= ~number.str.contains(GROUPED_BY_COMMA)
    elif decimal == ",":
        comma_is_decimal |= number.str.contains(GROUPED_BY_POINT)
    pointed = (
        pl.when(comma_is_decimal)
        .then(number.str.replace_many([".", ","], ["", "."]))
        .otherwise(number.str.replace_all(",", "", literal=True))
    )
    bare = text.str.extract(_WRITTEN).str.replace_all(_GAP, "").str.replace_many(["\u2212", "d"], ["-", "e"])
    return bare.to_frame("number").select(pointed.cast(pl.Float64, strict=False)).to_series().to_numpy()


def factorise(text: pl.Series) -> tuple[Ints, list[str]]:
    """Each cell's place among the distinct ones, or -1 for a null; and those, in order of appearance."""
    if len(text) <= _FEW_ROWS:  # To start Polars would take longer than this.
        places = dict.fromkeys(cells := text.to_list(), 0)
        places.pop(None, None)
        places = dict(zip(places, count()))
        return np.fromiter(map(places.get, cells, repeat(-1)), np.int64, len(cells)), list(places)
    if len(text) - text.null_count() <= _FEW_ROWS:  # Loggers keep columns for events, and leave them empty.
        found = np.full(len(text), -1)
        found[text.is_not_null().to_numpy()], distinct = factorise(text.drop_nulls())
        return found, distinct
    # A few labels that take turns have all come within the first rows, which saves a pass over the rest.
    first = text.head(2 * _FEW).to_list()
    distinct = [cell for cell in dict.fromkeys(first) if cell is not None]
    if len(distinct) == 1 and not text.has_nulls() and (text == distinct[0]).all():
        return np.zeros(len(text), np.int64), distinct
    take_turns = first[0] in first[1:] and len(distinct) > 1
    codes = text.cast(pl.Enum(distinct), strict=False).to_physical() if take_turns else None
    if codes is None or codes.null_count() > text.null_count():
        distinct = text.unique(maintain_order=True).drop_nulls().to_list()
        codes = text.cast(pl.Enum(distinct)).to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return codes.to_numpy().astype(np.int64), distinct


def without_junk(text: str) -> str:
    """A name or label less the space around it, and the stray separators that the end of a line may add."""
    return text.rstrip(_JUNK).strip()


def to_keys(text: pl.Series) -> Labels:
    """Text as it stands, but for space around it and stray separators after it."""
    return _labels(text, lambda cells: map(str.strip, map(str.rstrip, cells, repeat(_JUNK))))


def to_states(text: pl.Series) -> Labels:
    """As keys, but 1.0 is 1, and -1 or a mark for a missing number is no state."""
    return _labels(text, partial(map, _state))


@lru_cache(maxsize=4096)
def _state(cell: str) -> str:
    cell = without_junk(cell)
    if remarked := _REMARKED.fullmatch(cell):  # Only after a number, since "pump #2" is a label.
        cell = remarked[1]
    if re.fullmatch(r"-?[0-9]\.[0-9]+[eE]\+[0-9]{2}", cell):  # As numpy.savetxt writes whole numbers.
        cell = repr(float(cell))
    if whole := _WHOLE.fullmatch(cell):
        cell = whole[1]
    return "" if cell.lower() in ("-1", "nan", "null", "n/a", "#n/a", "<na>") or cell == "NA" else cell


def _labels(text: pl.Series, tidy: Callable[[list[str]], Iterable[str]]) -> Labels:
    codes, cells = factorise(text)
    names = list(tidy(cells))
    if names == cells and "" not in names:
        return Labels(codes, tuple(names))
    places = {name: place for place, name in enumerate(dict.fromkeys(filter(None, names)))}
    return Labels(np.array([*(places.get(name, -1) for name in names), -1])[codes], tuple(places))
