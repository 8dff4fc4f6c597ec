"""The result of `bsimon score`: each labelling of a table, under every measure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from bsimon.core.ari import ari
from bsimon.core.arrays import Flags, Ints
from bsimon.core.assessment import Assessment, assess
from bsimon.core.ecp.choice import Null
from bsimon.core.gpe import gpe
from bsimon.core.markov import Trajectory, fit_markov, has_memory
from bsimon.core.nmi import nmi
from bsimon.core.regimes.learn import learn_regimes
from bsimon.core.scaler import fit_scaler
from bsimon.monitor.batch import Labels
from bsimon.monitor.engine.labels import MOST_STATES, natural_order
from bsimon.monitor.engine.sentences import count, listing
from bsimon.monitor.engine.volumes import VOLUMES_NEED_STATES, read_volumes
from bsimon.monitor.errors import UserError
from bsimon.monitor.measuring import Result
from bsimon.monitor.measuring.markov import judge
from bsimon.monitor.measuring.reading import LabelledTable
from bsimon.monitor.measuring.reasons import why_undefined

_LEAST_RECURRING = 0.75


@dataclass(frozen=True)
class Request:
    counts: tuple[int, ...]
    """The numbers of regimes to find; none for an automatic one."""
    method: str | None
    standardise: bool
    components: int | None
    volumes: str | None
    lag: int | None
    lags: tuple[int, ...]
    """Further ones; none for automatic ones."""
    vamp_dimension: int
    null: Null | None
    intervals: int


@dataclass(frozen=True)
class _Labelling:
    name: str
    method: str | None
    """None if the labels were given."""
    codes: Ints
    """(n,); -1 is no regime."""
    labels: list[str]


def score(table: LabelledTable, request: Request) -> Result:
    """One labelling's figures stand at the top level, and several under `comparison`."""
    if request.volumes and not table.states:
        raise UserError(VOLUMES_NEED_STATES)
    if not table.features and (request.counts or request.method):
        raise UserError("--regimes and --method need columns of readings, and there are only labels")
    scoring = _Scoring(table, request)
    results = [scoring.measure(labelling) for labelling in scoring.labellings()]
    entropy, tied = gpe(table.values, request.intervals)
    features = np.array(table.features, object)
    if tied.any():
        scoring.notes.append(f"Repeated readings (ties) lower the GPE of {listing(features[tied])}.")
    if np.isnan(entropy).any():
        scoring.notes.append(f"Constant, so in no measure: {listing(features[np.isnan(entropy)])}.")
    return {
        "rows": int(scoring.has_readings.sum()),
        "features": table.features,
        "scale": "standard" if request.standardise else "none",
        **({"comparison": results} if len(results) > 1 or len(request.counts) > 1 else results[0]),
        "gpe": dict(zip(table.features, entropy.tolist(), strict=True)),
        "gpe_ties": features[tied].tolist(),
        "notes": list(dict.fromkeys(scoring.notes)),
    }


class _Scoring:
    """What the labellings of one table share."""

    def __init__(self, table: LabelledTable, request: Request) -> None:
        self._table, self._request = table, request
        self._volumes = read_volumes(Path(request.volumes)) if request.volumes else None
        self._scaler = fit_scaler(table.values, request.standardise)
        self._points = self._scaler.standardise(np.ascontiguousarray(table.values))
        self.has_readings: Flags = np.asarray(~np.isnan(table.values).all(axis=1) | (not table.features))
        self.notes = list(table.notes)

    def labellings(self) -> Iterator[_Labelling]:
        for column, labels in self._table.states.items():
            labelling = _given(column, labels)
            if twins := _spelled_alike(labelling.labels):
                self.notes.append(f"Separate regimes, though spelled nearly alike: {listing(twins)}.")
            yield labelling
        counts = self._request.counts
        if self._table.states and not counts and not self._request.method:
            return
        for wanted in counts or (None,):
            try:
                yield self._learned(wanted)
            except ValueError as error:
                reason = str(error).replace("baseline", "table")
                if wanted is None or wanted == counts[0]:
                    raise UserError(reason) from None
                self.notes.append(reason)

    def _learned(self, wanted: int | None) -> _Labelling:
        method, rows = self._request.method or "auto", _index(self.has_readings)
        points, breaks = self._points[rows], self._table.breaks[rows]
        regimes = learn_regimes(points, self._scaler, breaks, count=wanted, method=method)
        codes = np.full(len(self._points), -1)
        codes[rows] = regimes.assign(points)
        labels = [str(code) for code in range(regimes.count)]
        return _Labelling(f"{method} K={regimes.count}", method, codes, labels)

    def measure(self, labelling: _Labelling) -> Result:
        scored = self.has_readings & (labelling.codes >= 0)
        if not scored.any():
            raise UserError(f"--state: no row has both readings and a label in {labelling.name!r}")
        if unlabelled := int(self.has_readings.sum() - scored.sum()):
            self.notes.append(f"In no regime: {count(unlabelled, 'row')} with no {labelling.name!r}.")
        points, rows = self._points[_index(scored)], int(scored.sum())
        found = assess(
            points,
            labelling.codes[scored],
            self._scaler,
            method=labelling.method,
            null=self._request.null,
            timed=self._table.timed,
            components=self._request.components,
            volumes=self._volumes_of(labelling),
        )
        unused = self._scaler.varies & ~found.table.regimes.working
        if unused.any():
            named = listing(np.array(self._table.features)[unused])
            self.notes.append(f"Left out of the indices, as too often missing or stuck: {named}.")
        if np.isnan(points[:, : len(unused)][:, found.table.regimes.working]).any():
            self.notes.append("Missing readings are estimated from the rest of their row.")

        figures = {
            "bsi": found.table.bsi,
            "bsi_radius": found.table.bsi_radius,
            "dbi": found.table.dbi,
            "dbi_mean_distance": found.dbi_mean_distance,
            "silhouette": found.silhouette.value,
            "calinski_harabasz": found.calinski_harabasz,
            "ecp": found.ecp.p_value,
            **self._agreement(labelling),
        }
        used = {"silhouette": found.silhouette.rows, "ecp": found.ecp.rows}
        return {
            "name": labelling.name,
            "method": labelling.method or "given",
            "labelled_rows": rows,
            **figures,
            "ecp_null": found.ecp.null,
            "ecp_relabellings": found.ecp.relabellings,
            "ecp_extrapolated": found.ecp.extrapolated,
            "sampled": {name: size for name, size in used.items() if 0 < size < rows},
            "undefined": {
                name: why_undefined(name, found.table.regimes, self._volumes is not None)
                for name, figure in figures.items()
                if not math.isfinite(figure)
            },
            "regimes": _regimes(labelling, found),
            **self._dynamics(labelling),
        }

    def _volumes_of(self, labelling: _Labelling) -> tuple[float, ...] | None:
        if self._volumes is None or labelling.method:
            return None
        if lacking := [label for label in labelling.labels if label not in self._volumes]:
            raise UserError(f"--volumes: {self._request.volumes} has no volume for {listing(lacking)}")
        return tuple(self._volumes[label] for label in labelling.labels)

    def _agreement(self, labelling: _Labelling) -> dict[str, float]:
        if self._table.truth is None:
            return {}
        pair = np.array([labelling.codes, self._table.truth.codes])
        pair = pair[:, (pair >= 0).all(axis=0)]
        return {"nmi": nmi(*pair) if pair.size else math.nan, "ari": ari(*pair) if pair.size else math.nan}

    def _dynamics(self, labelling: _Labelling) -> Result:
        table, request, lag = self._table, self._request, self._request.lag
        trajectory = labelling.codes, table.breaks, len(labelling.labels)
        certain = lag or request.lags or table.timed or not table.features
        if not (certain or has_memory(*trajectory)):
            return {}
        chain = fit_markov(*trajectory, lag or 1)
        # In a table sorted by class, the regimes that are found follow each other and do not come back.
        recurring = chain.counts[chain.connected].sum() / max(chain.counts.sum(), 1)
        if not certain and labelling.method and recurring < _LEAST_RECURRING:
            return {}
        apart = np.array(labelling.labels, object)[~chain.connected]
        if not chain.counts.any():
            self.notes.append(f"No trajectory is long enough for a transition at lag {lag or 1}.")
        elif len(apart):
            self.notes.append(
                f"The timescales of {labelling.name!r} leave out what is not both reached and left: "
                f"{listing(apart)}."
            )
        return {
            "lag": lag or 1,
            "transition_counts": chain.counts.tolist(),
            "transition_matrix": chain.matrix.tolist(),
            "dwell_times": chain.dwell.tolist(),
            "implied_timescales": chain.timescales.tolist(),
            **judge(
                Trajectory.of(*trajectory), labelling.labels, lag or 1, request.lags, request.vamp_dimension
            ),
        }


def _index(rows: Flags) -> Flags | slice:
    """Spares a copy of a large table when all of it is wanted."""
    return slice(None) if rows.all() else rows


def _given(column: str, labels: Labels) -> _Labelling:
    if len(labels.names) > MOST_STATES:
        raise UserError(
            f"--state: {column!r} has {len(labels.names):,} different labels; the limit is {MOST_STATES:,}"
        )
    ordered = sorted(labels.names, key=natural_order)
    places = {name: place for place, name in enumerate(ordered)}
    return _Labelling(column, None, np.array([*map(places.get, labels.names), -1])[labels.codes], ordered)


def _spelled_alike(labels: list[str]) -> list[str]:
    """Labels that differ in case, form or a closing stop alone: perhaps slips of typing."""
    plain = [normalize("NFKC", label).casefold().rstrip(".") for label in labels]
    return [repr(label) for label, own in zip(labels, plain, strict=True) if plain.count(own) > 1]


def _regimes(labelling: _Labelling, found: Assessment) -> list[Result]:
    """A label that stands only on rows without readings has no rows."""
    counts, _, singular_values, _ = found.table.regimes
    columns = counts.tolist(), found.table.p.tolist(), found.table.q.tolist(), singular_values.tolist()
    lines = list(zip(*columns, strict=True))
    lines += [(0, 0.0, 0.0, [0.0] * singular_values.shape[1])] * (len(labelling.labels) - len(lines))
    return [
        {"label": label, "rows": rows, "p": p, "q": q, "singular_values": values}
        for label, (rows, p, q, values) in zip(labelling.labels, lines, strict=True)
    ]
