"""Writes the dashboards: `python -m deploy.grafana.generate`, from the top of the repository."""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueTextMode

from deploy.grafana.panels import (
    CHANGED,
    DRIFT,
    NONE_IS_GOOD,
    PROMETHEUS,
    banded_chart,
    bars,
    board,
    chart,
    coloured,
    drift_chart,
    listing,
    number,
    properties,
    variable,
)

FOLDER = Path(__file__).with_name("dashboards")
LISTED_STREAMS = 100
CHARTED_STREAMS = 10

_STREAM_LINK = {
    "title": "Open this stream",
    "url": "/d/bsimon-stream?${datasource:queryparam}&${__url_time_range}"
    "&var-monitor=${__data.fields.monitor:percentencode}&var-stream=${__data.fields.stream:percentencode}",
}


def _total(metric: str, selector: str) -> str:
    """0 while the metric is absent, but unknown while no daemon is scraped."""
    return f"sum({metric}{selector}) or 0 * count(bsimon_build_info)"


def fleet() -> Dashboard:
    chosen = '{monitor=~"$monitor"}'

    def each(metric: str) -> str:
        return f"max by (monitor, stream) ({metric}{chosen})"

    worst = f"topk({LISTED_STREAMS}, {each('bsimon_drift')})"
    others = {
        "Alerting": "bsimon_alerting",
        "Changed": "bsimon_changed",
        "BSI": "bsimon_bsi",
        "DBI": "bsimon_dbi",
    }
    columns = {"Drift": worst} | {name: f"{each(metric)} and {worst}" for name, metric in others.items()}
    streams = listing(f"The {LISTED_STREAMS} worst streams", columns, 14, 14, descending=True)
    streams.override_by_name("Drift", properties(coloured(DRIFT)))
    streams.override_by_name("Alerting", properties(coloured(NONE_IS_GOOD)))
    streams.override_by_name("Changed", properties(coloured(CHANGED)))

    def likeliest(title: str, metric: str, width: int, height: int):
        causes = f"min by (monitor, stream, kind, regime, feature) ({metric}{chosen}) == 1"
        return listing(title, {"Rank": causes}, width, height, descending=False)

    roots = likeliest("Likeliest cause of each drift alert", "bsimon_alert_cause", 10, 14)
    changes = likeliest("Likeliest cause of each change", "bsimon_change_cause", 10, 8)
    for panel in (streams, roots, changes):
        for label in ("monitor", "stream"):
            panel.override_by_name(label, properties({"links": [_STREAM_LINK]}))
    # A plain topk would choose anew at each step, and draw most of the fleet in pieces.
    peaks = f"topk({CHARTED_STREAMS}, max_over_time(bsimon_drift{chosen}[$__range] @ end()))"
    history = {"{{monitor}} {{stream}}": f"bsimon_drift{chosen} and {peaks}"}
    return (
        board("bsimon-fleet", "bsimon: fleet", variable("monitor", "bsimon_streams", many=True))
        .with_panel(number("Alerting", _total("bsimon_alerting", chosen), 3, NONE_IS_GOOD))
        .with_panel(number("Acknowledged", _total("bsimon_acknowledged", chosen), 3))
        .with_panel(number("Changed", _total("bsimon_changed", chosen), 3, CHANGED))
        .with_panel(number("Stale", _total("bsimon_stale", chosen), 3, NONE_IS_GOOD))
        .with_panel(number("Paused", _total("bsimon_paused", chosen), 3))
        .with_panel(number("Stopped", _total("bsimon_stopped", chosen), 3))
        .with_panel(number("Learning", f"sum(bsimon_baseline_progress_ratio{chosen} < bool 1)", 3))
        .with_panel(number("Streams", f"sum(bsimon_streams{chosen})", 3))
        .with_panel(streams)
        .with_panel(roots)
        .with_panel(drift_chart(f"The {CHARTED_STREAMS} streams that drifted most", history, 14))
        .with_panel(changes)
    )


def stream() -> Dashboard:
    # Without a key field there is no stream label, and the variable is then empty, which matches that.
    one = '{monitor="$monitor", stream="$stream"}'
    p, q = (f"max by (regime) (bsimon_regime_{share}_ratio{one})" for share in ("frequency", "geometry"))
    shares = chart("p against q", {"p {{regime}}": p, "q {{regime}}": q}, 16, "percentunit").min(0)
    shares.description("Each regime's share of the rows (p) and of the volume (q, dashed).")
    shares.override_by_regexp("^q .*", properties({"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}}))
    now = listing("Regimes now", {"p": p, "q": q, "q - p": f"{q} - {p}"}, 8, 8, descending=True)
    causes = f"min by (kind, regime, feature) (bsimon_alert_cause{one})"
    changes = f"min by (kind, regime, feature) (bsimon_change_cause{one})"

    def marks(name: str, ranks: str, colour: str) -> AnnotationQuery:
        query = AnnotationQuery().name(name).datasource(PROMETHEUS).enable(True).icon_color(colour)
        query.expr(f"{ranks} == 1").title_format(name + ": {{kind}} {{feature}}")
        return query.tag_keys("kind,feature,regime").step("10s")

    ecp = chart("ECP", {"ECP": f"max(bsimon_ecp_p_value{one})"}, 12).min(0)
    ecp.description("The chance that rows without regimes would look as well separated.")
    streams = variable("stream", 'bsimon_stale{monitor="$monitor"}')
    features = variable("feature", f"bsimon_blamed_value{one}", many=True)
    blamed = banded_chart(
        "Reading", "bsimon_blamed_value", one.replace("}", ', feature=~"$feature"}'), 24, True
    )
    blamed.title("Blamed: $feature").unit("none").repeat("feature").repeat_direction("h").max_per_row(3)
    blamed.description(
        "While an alert blames the sensor. Beyond loopback, the scrape must bear the daemon's token."
    )
    return (
        board("bsimon-stream", "bsimon: stream", variable("monitor", "bsimon_streams"), streams, features)
        .annotation(marks("Drift", causes, "red"))
        .annotation(marks("Change", changes, "purple"))
        .with_panel(number("Drift", f"max(bsimon_drift{one})", 3, DRIFT))
        .with_panel(number("Alerting", _total("bsimon_alerting", one), 3, NONE_IS_GOOD, "bool_yes_no"))
        .with_panel(number("Acknowledged", _total("bsimon_acknowledged", one), 3, unit="bool_yes_no"))
        .with_panel(number("Changed", _total("bsimon_changed", one), 3, CHANGED, "bool_yes_no"))
        .with_panel(number("Paused", _total("bsimon_paused", one), 3, unit="bool_yes_no"))
        .with_panel(number("Stopped", _total("bsimon_stopped", one), 3, unit="bool_yes_no"))
        .with_panel(number("Baseline", f"max(bsimon_baseline_progress_ratio{one})", 3, unit="percentunit"))
        .with_panel(number("Last row", f"time() - max(bsimon_last_row_timestamp_seconds{one})", 3, unit="s"))
        .with_panel(drift_chart("Drift", {"Drift": f"max(bsimon_drift{one})"}, 12))
        .with_panel(listing("Causes of the drift", {"Rank": causes}, 6, 8, descending=False))
        .with_panel(listing("Causes of the change", {"Rank": changes}, 6, 8, descending=False))
        .with_panel(blamed)
        .with_panel(banded_chart("BSI", "bsimon_bsi", one, 8))
        .with_panel(banded_chart("BSI by radius", "bsimon_bsi_radius", one, 8))
        .with_panel(banded_chart("DBI", "bsimon_dbi", one, 8))
        .with_panel(shares)
        .with_panel(now.unit("percentunit"))
        .with_panel(ecp)
        .with_panel(
            bars("Geometric partition entropy", "{{feature}}", f"max by (feature) (bsimon_gpe{one})", 12)
        )
    )


def daemon() -> Dashboard:
    chosen = '{instance=~"$instance"}'
    # Other programs on the same host export process_* too.
    is_ours = f"and on (job, instance) bsimon_build_info{chosen}"

    def down(title: str, metric: str):
        return number(title, f"sum(1 - {metric}{chosen})", 4, NONE_IS_GOOD)

    def rate(metric: str, by: str) -> str:
        return f"sum by ({by}) (rate({metric}{chosen}[$__rate_interval]))"

    version = number("Version", f"count by (version) (bsimon_build_info{chosen})", 4)
    version.text_mode(BigValueTextMode.NAME).display_name("${__field.labels.version}")
    notifications = {
        "{{notifier}}: sent": rate("bsimon_notifications_total", "notifier"),
        "{{notifier}}: failed": rate("bsimon_notification_failures_total", "notifier"),
        "{{notifier}}: dropped": rate("bsimon_notifications_dropped_total", "notifier"),
    }
    faults = {
        "{{monitor}}: scoring": rate("bsimon_scoring_failures_total", "monitor"),
        "{{monitor}}: writing state": rate("bsimon_state_write_failures_total", "monitor"),
    }
    rejected = {"{{monitor}}: {{reason}}": rate("bsimon_rows_rejected_total", "monitor, reason")}
    age = {"{{monitor}}": f"time() - bsimon_last_checkpoint_timestamp_seconds{chosen}"}
    cpu = {"{{instance}}": f"rate(process_cpu_seconds_total{chosen}[$__rate_interval]) {is_ours}"}
    memory = {"{{instance}}": f"process_resident_memory_bytes{chosen} {is_ours}"}
    return (
        board("bsimon-daemon", "bsimon: daemon", variable("instance", "bsimon_build_info", many=True))
        .with_panel(down("Monitors down", "bsimon_monitor_up"))
        .with_panel(down("Sources down", "bsimon_source_up"))
        .with_panel(down("Checkpoints failing", "bsimon_last_checkpoint_successful"))
        .with_panel(down("Reloads failed", "bsimon_config_last_reload_successful"))
        .with_panel(number("Uptime", f"min(time() - process_start_time_seconds {is_ours})", 4, unit="s"))
        .with_panel(version)
        .with_panel(chart("Rows", {"{{monitor}}": rate("bsimon_rows_total", "monitor")}, 8, "rowsps"))
        .with_panel(chart("Rejected records", rejected, 8, "rowsps"))
        .with_panel(chart("Input waiting", {"{{monitor}}": f"bsimon_queued_bytes{chosen}"}, 8, "bytes"))
        .with_panel(chart("Notifications", notifications, 8, "ops"))
        .with_panel(
            chart("Notifications waiting", {"{{notifier}}": f"bsimon_notifications_queued{chosen}"}, 8)
        )
        .with_panel(chart("Failures", faults, 8, "ops"))
        .with_panel(chart("Processor", cpu, 8, "percentunit"))
        .with_panel(chart("Memory", memory, 8, "bytes"))
        .with_panel(chart("Age of the last checkpoint", age, 8, "s"))
    )


def dashboards() -> dict[Path, str]:
    files = {}
    for make in (fleet, stream, daemon):
        built = make().build()
        for identity, panel in enumerate(built.panels, 1):
            panel.id_val = identity
        for control in (*built.links, *(built.annotations.list_val or ())):
            control.placement = None  # The builder would hide each in a menu.
        files[FOLDER / f"{make.__name__}.json"] = JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"
    return files


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text)
