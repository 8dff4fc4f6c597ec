"""`bsimon.score`, `bsimon.bsi_score` and `bsimon.balance`: measures of one table, with no baseline."""

import re
from collections.abc import Mapping
from typing import Any, Literal, overload

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from bsimon.api.arguments import InputError, in_arguments, naming_arguments, parse
from bsimon.api.tables import Table, to_frame, to_source
from bsimon.core.bsi import bsi
from bsimon.core.regimes.learn import given_regimes
from bsimon.core.scaler import fit_scaler
from bsimon.core.table import score_table
from bsimon.monitor.engine.labels import MOST_STATES
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.cells import to_states
from bsimon.monitor.measuring import Result, groups, reading, scores
from bsimon.monitor.options.input import overlay_input
from bsimon.monitor.options.measuring import balance_options, score_options

_MOST_REGIMES = 100
_MOST_COMPARED = 30
_COUNTS = re.compile(r"\s*([0-9]{1,9})\s*(?:(?:-|\.\.|:)\s*([0-9]{1,9})\s*)?")


def score(table: Table, **options: object) -> dict[str, Any]:
    """Every measure of the regimes in a table or a file: the dict that `bsimon score --json` prints.

    The options are that command's flags, such as `state="mode"` or `regimes=range(2, 7)`.
    """
    with naming_arguments():
        return _as_json(score_source(to_source(table), parse(score_options, options)))


def score_source(source: pl.DataFrame | str, flags: Mapping[str, Any]) -> Result:
    format, fields = overlay_input(flags)
    columns = tuple(dict.fromkeys(name for name in ",".join(flags["states"]).split(",") if name.strip()))
    request = scores.Request(
        counts=_counts(flags["regimes"]),
        method=flags["method"],
        standardise=flags["scale"] == "standard",
        components=flags["components"],
        volumes=flags["volumes"],
        lag=flags["lag"],
        lags=flags["lags"],
        vamp_dimension=flags["vamp_dimension"],
        null=None if flags["null"] == "auto" else flags["null"],
        intervals=flags["intervals"],
    )
    return scores.score(reading.read_table(source, format, fields, columns, flags["truth"]), request)


def bsi_score(
    X: Table, labels: ArrayLike, *, components: int | None = None, scale: Literal["standard", "none"] = "none"
) -> float:
    """The Boltzmann-Shannon index of the rows `X` (n, d) under `labels` (n,), from 0 to 1; NaN if undefined.

    Every column is a feature. A label of -1 or None is noise, whose rows are left out.
    """
    with naming_arguments():
        features, named = to_frame(X), to_frame(labels)
    if wrong := [
        name for name, kind in features.schema.items() if not (kind.is_numeric() or kind == pl.Boolean)
    ]:
        raise InputError(f"`X` must hold numbers, and column {wrong[0]!r} does not")
    if named.shape != (len(features), 1):
        raise InputError(f"`labels` must have one entry for each of the {len(features):,} rows of `X`")
    if scale not in ("standard", "none") or (components is not None and components < 1):
        raise InputError("`scale` must be 'standard' or 'none', and `components` at least 1")
    values = features.cast(pl.Float64).to_numpy(order="c", writable=True)
    values[np.isinf(values)] = np.nan
    states = to_states(named.to_series().cast(pl.String))
    kept = (states.codes >= 0) & ~np.isnan(values).all(axis=1)
    if not kept.any() or len(states.names) > MOST_STATES:
        raise InputError(
            f"`labels` must name from 1 to {MOST_STATES:,} regimes among rows that have readings"
        )

    scaler, codes = fit_scaler(values, scale == "standard"), states.codes[kept]
    points = filled = scaler.standardise(values[kept])
    if np.isnan(points).any():
        filled = given_regimes(points, scaler, codes, int(codes.max()) + 1).fill(points, codes)
    return score_table(points, filled, codes, scaler, components).bsi


@overload
def balance(table: Table, /, *, population: str, resource: str, **options: object) -> dict[str, Any]: ...
@overload
def balance(population: ArrayLike, resource: ArrayLike) -> float: ...
def balance(*given: Any, **options: Any) -> float | dict[str, Any]:
    """How evenly a resource is shared among groups, from 0 to 1.

    `balance(population, resource)` takes each group's amounts, and gives the index. `balance(table,
    population="people", resource="water")` takes columns, and gives the dict of `bsimon balance --json`.
    """
    if len(given) != 1 or not isinstance(options.get("resource"), str):
        return _index(*given, **options)
    with naming_arguments():
        return _as_json(balance_source(to_source(given[0]), parse(balance_options, options)))


def balance_source(source: pl.DataFrame | str, flags: Mapping[str, Any]) -> Result:
    format, _ = overlay_input(flags)
    return groups.balance_groups(source, format, flags["population"], flags["resource"], flags["group"])


def _index(population: ArrayLike, resource: ArrayLike) -> float:
    try:
        amounts = np.array([population, resource], np.float64)
        index = bsi(*amounts) if amounts.ndim == 2 else np.nan
    except (TypeError, ValueError):
        index = np.nan
    if np.isnan(index):
        raise InputError(
            "`population` and `resource` need an amount for each group: none negative, and not all 0"
        )
    return index


def _as_json(result: Result) -> dict[str, Any]:
    """Plain lists and dicts, in which what is undefined is None."""
    reworded = result | {"notes": list(map(in_arguments, result["notes"]))}
    return msgspec.json.decode(msgspec.json.encode(reworded), type=dict[str, Any])


def _counts(text: str | None) -> tuple[int, ...]:
    if text is None or text.strip().lower() == "auto":
        return ()
    counts: set[int] = set()
    for part in text.split(","):
        match = _COUNTS.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= _MOST_REGIMES:
            raise UserError(f"--regimes: give counts from 1 to {_MOST_REGIMES}, such as 3, 2-6 or 2,4,8")
        counts.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if len(counts) > _MOST_COMPARED:
        raise UserError(f"--regimes: at most {_MOST_COMPARED} counts can be compared at once")
    return tuple(sorted(counts))
