"""The readable account of a replay."""

import numpy as np

from bsimon.api.replaying import why_unscored
from bsimon.monitor.batch import Rejection, merge_rejections
from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.engine.output import SCORES, Alert, Output, Snapshot, iso_time
from bsimon.monitor.engine.sentences import count, listing
from bsimon.monitor.page.incidents import Tally, count_standing

_MOST_ALERTS = 500
_MOST_CAUSES = 4
_MOST_STREAMS = 5
_TITLES = {"bsi": "BSI", "bsi_radius": "BSI by radius", "dbi": "DBI", "drift": "Drift"}


class Summary:
    """Prints alerts as they come, and the totals at the end."""

    def __init__(self, console: Console) -> None:
        self.windows = 0
        self._console = console
        self._alerting = self._changes = 0
        self._tally = Tally()
        self._rejections: list[Rejection] = []
        self._ranges = dict.fromkeys(SCORES, (np.nan, np.nan))

    def add(self, output: Output) -> None:
        self._console.notes(output.notes)
        self._rejections = merge_rejections([*self._rejections, *output.rejections])
        self.windows += len(output.windows)
        self._alerting += int(output.windows.alerting.sum())
        for name, (low, high) in self._ranges.items():
            values = getattr(output.windows, name)
            self._ranges[name] = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
        for alert in output.alerts:
            self._changes += 1
            is_new = self._tally.add(alert)
            if self._changes <= _MOST_ALERTS:
                self._show(alert, is_new)

    def _show(self, alert: Alert, is_new: bool) -> None:
        self._console.result(f"{_heading(alert, is_new):<9} {_when(alert.row, alert.time)}  {alert.summary}")
        details = [f"also: {cause.summary}" for cause in alert.causes[1:_MOST_CAUSES] if alert.firing]
        if is_new and alert.began_row and alert.began_row < alert.row:
            details.append(f"began about {_when(alert.began_row, alert.began)}")
        for detail in details:
            self._console.result(f"{'':<9}   {detail}")

    def finish(self, end: Snapshot, seconds: float) -> None:
        say = self._console.result
        if self._changes > _MOST_ALERTS:
            say(f"... and {self._changes - _MOST_ALERTS:,} more lines; --alerts writes all")
        say("")
        say(
            f"Scored {count(self.windows, 'window')} from {count(end.accepted, 'row')} "
            f"of {count(len(end.keys), 'stream')} in {seconds:.1f} s."
        )
        if end.running:
            rows = count(int(end.stopped_rows.sum()), "row")
            say(f"Stopped for {rows}, in which {end.running} does not hold.")
        told, standing = self._tally.kinds, count_standing(end.firing)
        if told["drift"]:
            alerts = count(told["drift"], "drift alert")
            say(
                f"{alerts} fired, {standing['firing']:,} still firing at the end; "
                f"{self._alerting / self.windows:.1%} of windows were alerting."
            )
        if told["change"]:
            changes = count(told["change"], "lasting change")
            say(f"{changes} from the baseline, {standing['changed']:,} still standing at the end.")
        if not told:
            say("No alerts.")
        elif len(end.keys) > 1:
            worst = (f"{key} ({times})" for key, times in self._tally.incidents.most_common())
            say(f"Alerts by stream: {listing(worst, _MOST_STREAMS)}")
        for name, (low, high) in self._ranges.items():
            if not np.isnan(low):
                say(f"  {_TITLES[name]:<14}{low:.3g} to {high:.3g}{_normal(end, name)}")
        self._console.skipped(self._rejections)
        if not end.scored.all():
            say(f"Not scored: {count(int((~end.scored).sum()), 'stream')}. {why_unscored(end)}")


def _heading(alert: Alert, is_new: bool) -> str:
    if not alert.firing:
        return (alert.reason or alert.status).upper()
    return "CHANGED" if alert.kind == "change" else "FIRING" if is_new else "AGAIN"


def _when(row: int, time: int | None) -> str:
    return f"row {row}" + (f", {iso_time(time)}" if time is not None else "")


def _normal(end: Snapshot, name: str) -> str:
    if name not in end.bands:
        return "  (alerts from 1)"
    bands = np.unique(end.bands[name][end.scored], axis=0)
    if len(bands) != 1 or not np.isfinite(bands).all():
        return ""
    return f"  (normal at the end: {bands[0, 0]:.3g} to {bands[0, 1]:.3g})"
