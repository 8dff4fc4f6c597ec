"""The result of `bsimon balance`: a table's groups, their shares, and the index between them."""

import math

import numpy as np
import polars as pl

from bsimon.core.arrays import Floats
from bsimon.core.fairness import balance
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.engine.sentences import listing
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.report import quote, setting
from bsimon.monitor.measuring import Result
from bsimon.monitor.measuring.reading import find_column, skipped
from bsimon.monitor.reading import name_of, read_frame

_TOTALS = ("total", "totals", "sum", "grand total", "all")


def balance_groups(
    source: str | pl.DataFrame, format: FormatConfig, population: str, resource: str, group: str | None
) -> Result:
    file = name_of(source)
    fields = FieldsConfig(
        time=NO_COLUMN, tag=NO_COLUMN, key=NO_COLUMN, missing=(), features=(population, resource)
    )
    try:
        frame, batch, places, *_ = read_frame(source, format, fields)
    except UserError as error:
        raise UserError(str(error).replace(setting("fields.features") + ": ", "")) from None
    columns = [find_column(frame, "--population", population), find_column(frame, "--resource", resource)]
    if not len(batch):
        raise UserError(f"{file}: there is no number in {quote(columns[0])} or {quote(columns[1])}")
    # One group less would change every other group's share.
    for rejection in batch.rejections:
        if rejection.reason != "empty":
            raise UserError(f"{file}: {rejection.example}")
    names = _names(frame, columns, group).gather(places).to_list()
    amounts = batch.values[:, [batch.features.index(column) for column in columns]]
    notes = [*batch.notes, *skipped(batch)]
    if names[-1].casefold() in _TOTALS and np.allclose(amounts[-1], amounts[:-1].sum(axis=0), rtol=0.02):
        notes.append(f"Left out {quote(names[-1])}: it is the sum of the other rows.")
        names, amounts = names[:-1], amounts[:-1]
    for column, own in zip(columns, amounts.T, strict=True):
        _check(file, column, own, names)

    index, p, q, gradient = balance(*amounts.T)
    if unbounded := [name for name, slope in zip(names, gradient, strict=True) if math.isinf(slope)]:
        notes.append(f"The gradient is infinite for a group that gets nothing: {listing(unbounded)}.")
    keys = ("group", "population_share", "resource_share", "surplus", "gradient")
    lines = zip(names, p.tolist(), q.tolist(), (q - p).tolist(), gradient.tolist(), strict=True)
    return {"bsi": index, "groups": [dict(zip(keys, line, strict=True)) for line in lines], "notes": notes}


def _names(frame: pl.DataFrame, amounts: list[str], group: str | None) -> pl.Series:
    """From the column asked for, or the first of text, or a first one of codes; else the rows' numbers."""
    others = [name for name in frame.columns if name not in amounts]
    texts = (name for name in others if to_numbers(frame[name], "auto")[1] is not None)
    leading = frame.columns[0] if frame.columns[0] in others else None
    column = find_column(frame, "--group", group) if group else next(texts, leading)
    numbers = pl.Series(np.arange(1, len(frame) + 1)).cast(pl.String)
    return numbers if column is None else frame[column].cast(pl.String).str.strip_chars().fill_null(numbers)


def _check(file: str, column: str, amounts: Floats, names: list[str]) -> None:
    for fault, wrong in (("has no number", np.isnan(amounts)), ("has a negative amount", amounts < 0)):
        if wrong.any():
            raise UserError(f"{file}: group {quote(names[wrong.argmax()])} {fault} in {quote(column)}")
    if not 0 < (total := sum(amounts.tolist())) < math.inf:
        raise UserError(f"{file}: the amounts in {quote(column)} add up to {total:g}, so they have no shares")
