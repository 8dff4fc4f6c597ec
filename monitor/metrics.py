"""Every metric, and their exposition.

prometheus-client negotiates the format and writes it. Only the sample lines of the per-stream metrics, which
are the same in both formats, are written by Polars: a fleet has hundreds of thousands, and a Python loop over
them would hold the interpreter, and with it scoring, for a second.
"""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import compress, islice, repeat
from typing import Any, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder

from bsimon.core.arrays import Floats
from bsimon.monitor.alerts.sender import DeliveryStats
from bsimon.monitor.engine.output import INDICES, AlertKind, Snapshot
from bsimon.monitor.formats.report import Reason
from bsimon.monitor.runtime.status import Measures, Status

MOST_SHARES = 100_000
"""For each monitor, how many pairs of stream and regime have their p and q exported."""
MOST_LISTED = 100_000
"""For each monitor, the most series of a metric of features or causes."""
MOST_CAUSES = 5
"""For each alert."""
_USUAL_REASONS = (*get_args(Reason), "unreadable", "late", "future", "stream_limit")
"""These start at zero, since `increase()` misses the first step of a counter that was absent."""
_PIECE_LINES = 10_000
_END = b"# EOF\n"
_PROCESS = ProcessCollector(registry=None)
_BUILD = (version("bsimon"), platform.python_version())


@dataclass(frozen=True)
class Overview:
    statuses: Sequence[Status]
    is_reload_successful: bool


@dataclass(frozen=True)
class Family:
    """A metric. It is a counter if its name says so, and otherwise a gauge."""

    name: str
    help: str
    labels: tuple[str, ...]

    def empty(self) -> CounterMetricFamily | GaugeMetricFamily:
        kind = CounterMetricFamily if self.name.endswith("_total") else GaugeMetricFamily
        return kind(self.name, self.help, labels=self.labels)


@dataclass(frozen=True)
class DaemonFamily(Family):
    """A metric with few series."""

    samples: Callable[[Overview], Iterable[tuple[Sequence[str], float]]]


@dataclass(frozen=True)
class StreamFamily(Family):
    """A metric with a series for each stream, or for each of its regimes. NaN leaves a series out."""

    values: Callable[[Snapshot], NDArray[Any]]


@dataclass(frozen=True)
class SparseFamily(Family):
    """A metric that only some streams have. A row is the labels after `monitor`, and then the value."""

    rows: Callable[[Status], Iterable[tuple[str | float, ...]]]


@dataclass(frozen=True)
class ReadingFamily(Family):
    """A metric of the sensors that standing alerts blame. Not every scrape may see it."""

    place: int
    """Among the figures of `Records.blamed_now`."""


def _for_notifier(name: str, help: str, value: Callable[[DeliveryStats], int]) -> DaemonFamily:
    def samples(overview: Overview) -> list[tuple[Sequence[str], float]]:
        stats = {name: each for status in overview.statuses for name, each in status.notifiers.items()}
        return [([notifier], value(each)) for notifier, each in stats.items()]

    return DaemonFamily(name, help, ("notifier",), samples)


def _for_monitor(name: str, help: str, value: Callable[[Status], float | None]) -> DaemonFamily:
    def samples(overview: Overview) -> list[tuple[Sequence[str], float]]:
        return [([each.name], known) for each in overview.statuses if (known := value(each)) is not None]

    return DaemonFamily(name, help, ("monitor",), samples)


def _for_stream(name: str, help: str, values: Callable[[Snapshot], NDArray[Any]]) -> StreamFamily:
    return StreamFamily(name, help, ("monitor", "stream"), values)


def _for_regime(name: str, help: str, values: Callable[[Snapshot], NDArray[Any]]) -> StreamFamily:
    return StreamFamily(name, help, ("monitor", "stream", "regime"), lambda now: values(now)[:MOST_SHARES])


def _score(name: str, help: str) -> StreamFamily:
    return _for_stream(f"bsimon_{name}", help, lambda now: now.scores[name])


def _band_edge(index: str, side: int) -> StreamFamily:
    edge = ("lower", "upper")[side]
    help = f"The {edge} edge of the normal band of bsimon_{index}."
    return _for_stream(f"bsimon_{index}_normal_{edge}", help, lambda now: now.bands[index][:, side])


def _rejected(overview: Overview) -> Iterator[tuple[Sequence[str], float]]:
    for status in overview.statuses:
        for reason, count in {**dict.fromkeys(_USUAL_REASONS, 0), **status.snapshot.rejected}.items():
            yield [status.name, reason], count


def _measured(status: Status) -> Iterator[tuple[str, Measures]]:
    scored = compress(status.snapshot.keys, status.snapshot.scored.tolist())
    return ((key, status.measures[key]) for key in scored if key in status.measures)


def _entropies(status: Status) -> Iterator[tuple[str, str, float]]:
    for key, measures in _measured(status):
        yield from zip(repeat(key), measures.features, measures.gpe.tolist())


def _blamed(status: Status) -> Iterator[tuple[str, str, list[float]]]:
    """A stream that is stale has no present reading."""
    snapshot = status.snapshot
    return (row for row in snapshot.records.blamed_now() if snapshot.silent_since(row[0]) is None)


def _causes(kind: AlertKind, status: Status) -> Iterator[tuple[str | float, ...]]:
    for alert in (alert for alert in status.snapshot.firing if alert.kind == kind):
        distinct = dict.fromkeys((each.kind, each.regime or "", each.feature or "") for each in alert.causes)
        yield from (
            (alert.stream, *cause, rank) for rank, cause in enumerate(islice(distinct, MOST_CAUSES), 1)
        )


def _for_blamed(place: int, name: str, help: str) -> ReadingFamily:
    return ReadingFamily(f"bsimon_blamed_{name}", help, ("monitor", "stream", "feature"), place)


STREAM_FAMILIES: tuple[StreamFamily | SparseFamily | ReadingFamily, ...] = (
    _score("bsi", "Boltzmann-Shannon index of the last window, from 0 to 1."),
    _score("bsi_radius", "Boltzmann-Shannon index with each regime's typical radius as its geometry."),
    _score("dbi", "Davies-Bouldin index of the last window. Lower means better separated regimes."),
    _score("drift", "The highest evidence of drift since the last window. 1 is its limit."),
    _for_stream(
        "bsimon_alerting",
        "1 while a drift alert stands, else 0.",
        lambda now: np.where(now.scored | now.alerting, now.alerting, np.nan),
    ),
    _for_stream(
        "bsimon_changed",
        "1 while a change stands: the stream has lastingly left its baseline. Else 0.",
        lambda now: np.where(now.scored | now.changed, now.changed, np.nan),
    ),
    *(_band_edge(index, side) for index in INDICES for side in (0, 1)),
    _for_regime(
        "bsimon_regime_frequency_ratio", "p: the regime's share of the rows.", lambda now: now.shares.p
    ),
    _for_regime(
        "bsimon_regime_geometry_ratio", "q: the regime's share of the volume.", lambda now: now.shares.q
    ),
    _for_stream(
        "bsimon_baseline_progress_ratio",
        "From 0 to 1 while the baseline is learned.",
        lambda now: now.progress,
    ),
    _for_stream(
        "bsimon_last_row_timestamp_seconds",
        "When the stream's last row arrived, by the daemon's clock.",
        lambda now: now.last_seen,
    ),
    _for_stream(
        "bsimon_stale", "1 while nothing has arrived for stale_after, else 0.", lambda now: now.stale
    ),
    _for_stream(
        "bsimon_stopped",
        "1 while the stream's rows fail the running condition, else 0. Absent without a condition.",
        lambda now: np.where(bool(now.running), now.stopped, np.nan),
    ),
    _for_stream(
        "bsimon_stopped_rows_total",
        "Rows that failed the running condition, or came in a pause. They count in bsimon_rows_total too.",
        lambda now: np.where(bool(now.running) | (now.stopped_rows > 0), now.stopped_rows, np.nan),
    ),
    _for_stream(
        "bsimon_paused",
        "1 while the stream is paused, and otherwise absent.",
        lambda now: np.where(now.paused, 1.0, np.nan),
    ),
    SparseFamily(
        "bsimon_acknowledged",
        "1 for each standing alert that someone has acknowledged, until it gets worse.",
        ("monitor", "stream", "kind"),
        lambda status: ((each.stream, each.kind, 1) for each in status.snapshot.firing if each.acknowledged),
    ),
    SparseFamily(
        "bsimon_alert_cause",
        "The rank of each cause of a standing drift alert when it last fired. 1 is the strongest.",
        ("monitor", "stream", "kind", "regime", "feature"),
        partial(_causes, "drift"),
    ),
    SparseFamily(
        "bsimon_change_cause",
        "The rank of each cause of a standing change when it last fired. 1 is the strongest.",
        ("monitor", "stream", "kind", "regime", "feature"),
        partial(_causes, "change"),
    ),
    _for_blamed(0, "value", "The last reading of a sensor that a standing alert blames, in its own unit."),
    _for_blamed(1, "value_expected", "What was expected of bsimon_blamed_value."),
    _for_blamed(2, "value_normal_lower", "The lower edge of the normal band of bsimon_blamed_value."),
    _for_blamed(3, "value_normal_upper", "The upper edge of the normal band of bsimon_blamed_value."),
    SparseFamily(
        "bsimon_ecp_p_value",
        "The chance that rows without clusters would look as well separated as the last window's.",
        ("monitor", "stream"),
        lambda status: ((key, measures.ecp) for key, measures in _measured(status)),
    ),
    SparseFamily(
        "bsimon_gpe",
        "Geometric partition entropy: how evenly the last window's readings fill their range, from 0 to 1.",
        ("monitor", "stream", "feature"),
        _entropies,
    ),
    SparseFamily(
        "bsimon_slowest_timescale_rows",
        "The slowest implied timescale of the given states in the last window, where that can show it.",
        ("monitor", "stream"),
        lambda status: ((key, measures.timescale) for key, measures in _measured(status)),
    ),
)

DAEMON_FAMILIES = (
    _for_monitor("bsimon_rows_total", "Rows accepted.", lambda status: status.snapshot.accepted),
    DaemonFamily(
        "bsimon_rows_rejected_total",
        "Records that were skipped. Input that cannot be read at all is counted by its lines.",
        ("monitor", "reason"),
        _rejected,
    ),
    _for_monitor(
        "bsimon_streams", "Streams that the monitor holds.", lambda status: len(status.snapshot.keys)
    ),
    _for_monitor("bsimon_source_up", "1 while rows can arrive, else 0.", lambda status: status.source_up),
    _for_monitor(
        "bsimon_source_saturated_seconds_total",
        "Time for which an MQTT broker's window of unacknowledged messages has stayed full.",
        lambda status: status.saturated_seconds,
    ),
    _for_monitor("bsimon_queued_bytes", "Input that waits to be scored.", lambda status: status.queued_bytes),
    _for_monitor(
        "bsimon_scoring_failures_total",
        "Times that scoring met a fault in bsimon itself.",
        lambda status: status.failures,
    ),
    _for_monitor(
        "bsimon_monitor_up",
        "0 if the monitor could not start or cannot write its journal, else 1.",
        lambda status: not status.problem,
    ),
    _for_monitor(
        "bsimon_last_checkpoint_timestamp_seconds",
        "When the last good checkpoint was taken. A monitor that is idle takes none.",
        lambda status: status.storage.checkpointed_at,
    ),
    _for_monitor(
        "bsimon_last_checkpoint_successful",
        "0 if the last attempt at a checkpoint failed, else 1.",
        lambda status: not status.storage.is_checkpoint_failing,
    ),
    _for_monitor(
        "bsimon_state_write_failures_total",
        "Writes of the journal or of a checkpoint that failed, as on a full disk.",
        lambda status: status.storage.failures,
    ),
    _for_monitor(
        "bsimon_state_damage_total",
        "Damaged checkpoints or baselines, gaps in the journal and abandoned input found at the start.",
        lambda status: status.storage.damage,
    ),
    _for_notifier(
        "bsimon_notifications_total", "Changes of alert state that were delivered.", lambda of: of.delivered
    ),
    _for_notifier(
        "bsimon_notification_failures_total", "Attempts at delivery that failed.", lambda of: of.failures
    ),
    _for_notifier(
        "bsimon_notifications_dropped_total",
        "Changes of alert state given up: refused while others passed, failing for a day, or overflowing.",
        lambda of: of.dropped,
    ),
    _for_notifier(
        "bsimon_notifications_queued", "Changes of alert state that wait for delivery.", lambda of: of.queued
    ),
    DaemonFamily(
        "bsimon_notifier_info",
        "1 for each notifier that a monitor's alerts go to.",
        ("monitor", "notifier", "type"),
        lambda overview: [
            ((status.name, name, each.type), 1)
            for status in overview.statuses
            for name, each in status.notifiers.items()
        ],
    ),
    DaemonFamily("bsimon_build_info", "Always 1.", ("version", "python_version"), lambda _: [(_BUILD, 1)]),
    DaemonFamily(
        "bsimon_config_last_reload_successful",
        "0 if the last reload failed, else 1.",
        (),
        lambda overview: [((), overview.is_reload_successful)],
    ),
)


@dataclass(frozen=True)
class _Collected:
    metrics: Sequence[Metric]

    def collect(self) -> Iterator[Metric]:
        return iter(self.metrics)


def render(
    statuses: Sequence[Status],
    accept: str = "",
    is_reload_successful: bool = True,
    with_readings: bool = False,
) -> tuple[Iterator[bytes], str]:
    """The body and content type of a scrape, given its `Accept` header.

    The body is made piece by piece as it is read, since that of a large fleet takes much memory.
    """
    encode, content_type = choose_encoder(accept)
    return _pieces(Overview(statuses, is_reload_successful), encode, with_readings), content_type


def _pieces(overview: Overview, encode: Callable[[Any], bytes], with_readings: bool) -> Iterator[bytes]:
    statuses = overview.statuses
    label_sets = _label_sets(statuses)
    blamed = [(each.name, list(_blamed(each))) for each in statuses if with_readings]
    for family in STREAM_FAMILIES:
        yield encode(_Collected([family.empty()])).removesuffix(_END)
        if isinstance(family, SparseFamily):
            for status in statuses:
                yield from _sparse_lines(family, status.name, family.rows(status))
        elif isinstance(family, ReadingFamily):
            for monitor, rows in blamed:
                yield from _sparse_lines(family, monitor, ((*row[:2], row[2][family.place]) for row in rows))
        else:
            values = np.concatenate([np.zeros(0), *(family.values(status.snapshot) for status in statuses)])
            labels = label_sets[family.labels[-1]]
            for start in range(0, len(values), _PIECE_LINES):
                part = slice(start, start + _PIECE_LINES)
                yield _lines(family.name, labels[part], values[part])
    few = [_collect(family, overview) for family in DAEMON_FAMILIES]
    yield encode(_Collected([*few, *_PROCESS.collect()]))


def _collect(family: DaemonFamily, overview: Overview) -> Metric:
    metric = family.empty()
    for labels, value in family.samples(overview):
        metric.add_metric(labels, float(value))
    return metric


def _label_sets(statuses: Sequence[Status]) -> dict[str, pl.Series]:
    """The text between the braces, for each stream and for each of its regimes, of all monitors in turn."""
    monitors: list[str] = []
    keys: list[str] = []
    regimes: list[str] = []
    owners = [np.zeros(0, np.int64)]
    for status in statuses:
        shares = status.snapshot.shares
        owners.append(len(keys) + shares.stream[:MOST_SHARES])
        regimes += shares.regime[:MOST_SHARES].tolist()
        monitors += [status.name] * len(status.snapshot.keys)
        keys += status.snapshot.keys
    streams = _label("monitor", monitors) + "," + _label("stream", keys)
    return {
        "stream": streams,
        "regime": streams.gather(np.concatenate(owners)) + "," + _label("regime", regimes),
    }


def _sparse_lines(family: Family, monitor: str, every: Iterable[tuple[str | float, ...]]) -> Iterator[bytes]:
    """In parts, so that few rows exist as Python objects at once."""
    rows = islice(every, MOST_LISTED)
    while part := list(islice(rows, _PIECE_LINES)):
        *columns, values = zip(*part, strict=True)
        labels = _label("monitor", [monitor])
        for name, column in zip(family.labels[1:], columns, strict=True):
            labels = labels + "," + _label(name, column)
        yield _lines(family.name, labels, np.array(values, float))


def _label(name: str, values: Sequence[str]) -> pl.Series:
    escaped = pl.Series(values, dtype=pl.String).str.replace_many(["\\", "\n", '"'], ["\\\\", "\\n", '\\"'])
    return f'{name}="' + escaped + '"'


def _lines(name: str, labels: pl.Series, values: Floats) -> bytes:
    known = pl.LazyFrame({"labels": labels, "value": values}).filter(pl.col("value").is_finite())
    line = pl.concat_str(pl.lit(name + "{"), "labels", pl.lit("} "), "value", pl.lit("\n"))
    text: str = known.select(line.str.join()).collect(engine="in-memory").item()
    return text.encode()
