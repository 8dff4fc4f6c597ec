"""The few kinds of panel that the dashboards are made of. All are Grafana's own."""

from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PROMETHEUS = options.DataSourceRef("prometheus", "${datasource}")
Steps = dict[float | None, str]
"""The colour from each value on. None stands for the least."""
PLAIN: Steps = {None: "text"}
NONE_IS_GOOD: Steps = {None: "green", 1: "red"}
CHANGED: Steps = {None: "green", 1: "purple"}
DRIFT: Steps = {None: "green", 0.7: "orange", 1: "red"}


def board(uid: str, title: str, *variables: Any) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("bsimon").type(model.DashboardLinkType.DASHBOARDS).tags(["bsimon"])
    built = dashboard.Dashboard(title).uid(uid).tags(["bsimon"]).links([others.keep_time(True)])
    built.time("now-30m", "now").refresh("10s").tooltip(model.DashboardCursorSync.CROSSHAIR)
    built.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    for each in variables:
        built.with_variable(each)
    return built


def variable(label: str, selector: str, many: bool = False) -> dashboard.QueryVariable:
    built = dashboard.QueryVariable(label).label(label.capitalize()).datasource(PROMETHEUS)
    built.query(f"label_values({selector}, {label})").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    built.sort(model.VariableSort.NATURAL_ASC)
    if many:
        built.multi(True).include_all(True).all_value(".*")
        built.current(model.VariableOption(selected=True, text="All", value="$__all"))
    return built


def number(title: str, expression: str, width: int, steps: Steps = PLAIN, unit: str = "short") -> stat.Panel:
    panel = _place(stat.Panel(), title, width, 4).unit(unit).thresholds(_thresholds(steps))
    panel.graph_mode(options.BigValueGraphMode.NONE).reduce_options(_last_value())
    return panel.with_target(_query(expression, "A").instant())


def chart(title: str, series: dict[str, str], width: int, unit: str = "short") -> timeseries.Panel:
    """`series` maps legends to queries."""
    panel = _place(timeseries.Panel(), title, width, 8).unit(unit).line_width(2)
    panel.show_points(options.VisibilityMode.NEVER)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
    for letter, (legend, expression) in zip("ABCDEF", series.items(), strict=False):
        panel.with_target(_query(expression, letter).legend_format(legend).range())
    return panel


def drift_chart(title: str, series: dict[str, str], width: int) -> timeseries.Panel:
    line = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
    panel = chart(title, series, width).description("1 is the alert threshold.").min(0).axis_soft_max(1.2)
    return panel.thresholds(_thresholds({None: "transparent", 1: "red"})).thresholds_style(line)


def banded_chart(
    title: str, metric: str, selector: str, width: int, has_expected: bool = False
) -> timeseries.Panel:
    series = {"Normal, upper": "_normal_upper", "Normal, lower": "_normal_lower", title: ""}
    series |= {"Expected": "_expected"} if has_expected else {}
    panel = chart(title, {name: f"max({metric}{end}{selector})" for name, end in series.items()}, width)
    edge = {"color": {"mode": "fixed", "fixedColor": "green"}, "custom.lineWidth": 0}
    edge["custom.hideFrom"] = {"legend": True, "tooltip": False, "viz": False}
    fill = {"custom.fillBelowTo": "Normal, lower", "custom.fillOpacity": 15}
    panel.override_by_name("Normal, upper", properties(edge | fill))
    panel.override_by_name("Normal, lower", properties(edge))
    if has_expected:
        panel.override_by_name("Expected", properties({"color": edge["color"], "custom.lineWidth": 1}))
    panel.override_by_name(title, properties({"color": {"mode": "fixed", "fixedColor": "blue"}}))
    return panel.description("The green band is what was normal for the stream at each time.")


def bars(title: str, legend: str, expression: str, width: int) -> bargauge.Panel:
    panel = _place(bargauge.Panel(), title, width, 8).min(0).thresholds(_thresholds({None: "blue"}))
    panel.orientation(options.VizOrientation.HORIZONTAL).reduce_options(_last_value())
    return panel.with_target(_query(expression, "A").legend_format(legend).instant())


def listing(title: str, columns: dict[str, str], width: int, height: int, descending: bool) -> table.Panel:
    """A row for each set of labels, sorted by the first of `columns`, which maps headings to queries."""
    panel = _place(table.Panel(), title, width, height)
    names = {}
    for letter, (heading, expression) in zip("ABCDEF", columns.items(), strict=False):
        panel.with_target(_query(expression, letter).instant().format(PromQueryFormat.TABLE))
        names["Value" if len(columns) == 1 else f"Value #{letter}"] = heading
    tidy = {"excludeByName": {"Time": True}, "renameByName": names}
    panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    panel.with_transformation(model.DataTransformerConfig("organize", options=tidy))
    return panel.sort_by([common.TableSortByFieldState().display_name(next(iter(columns))).desc(descending)])


def coloured(steps: Steps) -> dict[str, Any]:
    """The properties of a table's column."""
    return {"thresholds": _thresholds(steps).build(), "custom.cellOptions": {"type": "color-text"}}


def properties(values: dict[str, Any]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def _place(panel: Any, title: str, width: int, height: int) -> Any:
    return panel.title(title).datasource(PROMETHEUS).span(width).height(height)


def _query(expression: str, letter: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).ref_id(letter)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _thresholds(steps: Steps) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(value, colour) for value, colour in steps.items()]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)
