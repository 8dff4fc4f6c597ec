"""Results as tables for reading."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from bsimon.monitor.engine.sentences import count, listing
from bsimon.monitor.measuring import Result

_MEASURES = {
    "bsi": "1: shares of rows and of volume agree",
    "bsi_radius": "1: shares of rows and of radius agree",
    "dbi": "lower is better separated",
    "dbi_mean_distance": "as scikit-learn's",
    "silhouette": "higher is better, at most 1",
    "calinski_harabasz": "higher is better",
    "ecp": "p-value: low is more than chance",
    "nmi": "1: the true labels",
    "ari": "1: the true labels, 0: chance",
}
_NULLS = {
    "shuffle": "shuffles of the labels",
    "shift": "circular shifts of the labels",
    "gaussian": "Gaussian tables, clustered anew",
}
_VERDICTS = {True: "passes", False: "fails", None: "-"}
_WIDEST_MATRIX = 12
_MOST_VALUES = 6


def score_lines(result: Result) -> Iterator[str]:
    features = result["features"]
    of = f"{count(len(features), 'feature')}: {listing(features)}" if features else "labels alone"
    yield f"{count(result['rows'], 'row')} of {of}"
    if "comparison" in result:
        yield from _comparison(result["comparison"])
    else:
        yield from _table(
            ["measure", result["name"], ""],
            [[name, result[name], _remark(result, name)] for name in _MEASURES if name in result],
        )
        yield from _regimes(result)
        yield from _transitions(result)
    if features:
        ties = dict.fromkeys(result["gpe_ties"], "lowered by ties")
        yield from _table(
            ["feature", "gpe", ""], [[name, gpe, ties.get(name, "")] for name, gpe in result["gpe"].items()]
        )


def balance_lines(result: Result) -> Iterator[str]:
    yield f"bsi {result['bsi']:.6f}"
    groups = result["groups"]
    yield from _table([key.replace("_", " ") for key in groups[0]], [list(own.values()) for own in groups])


def _remark(result: Result, measure: str) -> str:
    if measure in result["undefined"]:
        return f"undefined: {result['undefined'][measure]}"
    remark = _MEASURES[measure]
    if measure == "ecp":
        remark = f"p-value against {result['ecp_relabellings']} {_NULLS[result['ecp_null']]}"
        remark += "; extrapolated" if result["ecp_extrapolated"] else ""
    if measure in result["sampled"]:
        remark += f"; sampled, {count(result['sampled'][measure], 'row')}"
    return remark


def _comparison(results: list[Result]) -> Iterator[str]:
    lines: list[list[Any]] = [["regimes", *(len(own["regimes"]) for own in results)]]
    lines += [[name, *(own[name] for own in results)] for name in _MEASURES if name in results[0]]
    lines.append(["ecp null", *(own["ecp_null"] or math.nan for own in results)])
    if any("lag" in own for own in results):
        slowest = (next(iter(own.get("implied_timescales", ())), math.nan) for own in results)
        lines.append(["slowest timescale", *slowest])
        for name in ("vamp2", "vamp2_held_out"):
            lines.append([name, *(own.get(name, math.nan) for own in results)])
        lines.append(
            [
                "chapman_kolmogorov",
                *(_VERDICTS[own.get("chapman_kolmogorov", {}).get("passes")] for own in results),
            ]
        )
        lines.append(["markov_lag", *(own.get("markov_lag") or math.nan for own in results)])
    yield from _table(["measure", *(own["name"] for own in results)], lines)
    remarks: dict[str, list[str]] = {}
    for own in results:
        marked = [*own["undefined"], *own["sampled"], *["ecp"] * own["ecp_extrapolated"]]
        for measure in dict.fromkeys(marked):
            remarks.setdefault(f"{measure}: {_remark(own, measure)}", []).append(own["name"])
    if remarks:
        yield ""
        yield from (f"{remark} ({listing(names)})" for remark, names in remarks.items())


def _regimes(result: Result) -> Iterator[str]:
    header = ["regime", "rows", "p", "q"]
    lines = [[own["label"], own["rows"], own["p"], own["q"]] for own in result["regimes"]]
    more = {"dwell": result.get("dwell_times")}
    if result["features"]:
        more["singular values"] = [_leading(own["singular_values"]) for own in result["regimes"]]
    for name, column in more.items():
        if column:
            header.append(name)
            lines = [[*line, cell] for line, cell in zip(lines, column, strict=True)]
    return _table(header, lines)


def _transitions(result: Result) -> Iterator[str]:
    if "lag" not in result:
        return
    labels = [own["label"] for own in result["regimes"]]
    if len(labels) <= _WIDEST_MATRIX:
        lines = [[label, *line] for label, line in zip(labels, result["transition_matrix"], strict=True)]
        yield from _table([f"lag {result['lag']}: from \\ to", *labels], lines)
    else:
        yield from ("", f"--json has the transition matrix of the {len(labels):,} regimes.")
    yield f"implied timescales, in rows: {_leading(result['implied_timescales']) or 'none'}"
    yield f"vamp2: {_cell(result['vamp2'])}, and {_cell(result['vamp2_held_out'])} on rows held out"
    lines = []
    for own in result["lags"]:
        test = own["chapman_kolmogorov"]
        figures = _VERDICTS[test["passes"]], test["deviation"], test["p_value"]
        lines.append([own["lag"], *figures, _leading(own["implied_timescales"])])
    yield from _table(["lag", "Chapman-Kolmogorov", "deviation", "p", "implied timescales"], lines)
    yield _conclusion(result)


def _conclusion(result: Result) -> str:
    if result["markov_lag"]:
        return f"The regimes first pass for a Markov chain at lag {result['markov_lag']:,}."
    if all(own["chapman_kolmogorov"]["passes"] is None for own in result["lags"]):
        return "There are too few transitions to test whether the regimes are a Markov chain."
    return "At none of these lags are the regimes a Markov chain with a process slower than the lag."


def _leading(values: list[float]) -> str:
    return " ".join(map(_cell, values[:_MOST_VALUES])) + (" ..." if len(values) > _MOST_VALUES else "")


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"


def _table(header: Sequence[str], lines: Sequence[Sequence[Any]]) -> Iterator[str]:
    """After an empty line. Columns of text are set to the left, and the others to the right."""
    cells = [list(header), *([_cell(value) for value in line] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.ljust if isinstance(value, str) else str.rjust for value in lines[0]]
    yield ""
    for line in cells:
        yield "  ".join(
            align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True)
        ).rstrip()
