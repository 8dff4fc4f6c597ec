// Drift and the indices over time.

import { fill, h } from "./dom.js";
import { driftFigure, figure, whole } from "./format.js";
import { cardHead } from "./parts.js";
import { VALUE_AXIS, colour } from "./plot.js";
import { isLive } from "./source.js";
import { axisHint, drawAlerts, drawBand, drawDashes, placeName, timeChart } from "./timechart.js";
import { currentZoom, showAllButton } from "./zoom.js";

const CHARTS = [
  ["drift", "Drift", "The evidence of something new. An alert fires from 1."],
  ["bsi", "BSI", "Do the regimes' shares of rows match their shares of volume?"],
  ["bsi_radius", "BSI by radius", "The same balance, by each regime's typical radius."],
  ["dbi", "DBI", "How wide are the regimes, beside the distances between them?"],
];
const DRIFT_TICKS = [0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1e3, 1e4, 1e5, 1e6];

export function historyCharts(signal) {
  const reset = showAllButton();
  const charts = CHARTS.map((texts) => historyChart(...texts, signal));
  const [drift, ...indices] = charts.map((chart) => chart.element);
  drift.querySelector("h2").after(reset);

  /** Unless one is pointed at, the figures are of the last window, or of the one that is `featured`. */
  function update(detail, axis, featured = null) {
    reset.hidden = !currentZoom(axis.extent);
    for (const chart of charts) chart.update(detail, axis, featured);
  }

  return { element: h("div.stack", drift, h("div.indices", indices)), update };
}

function historyChart(name, title, question, signal) {
  const isDrift = name === "drift";
  // Drift may be a hundred times its threshold, which must still show.
  const scale = isDrift ? Math.log1p : (value) => value;
  const [readout, caption] = [h("span.readout"), h("p.caption")];
  let history, band, edges, zone, featured;

  const look = {
    series: [{ stroke: () => colour("accent"), width: 1.5, points: { show: () => history.row.length < 30 } }],
    range: valueRange,
    axis: isDrift ? { splits: driftSplits, values: driftLabels } : VALUE_AXIS,
    before: drawBackground,
    onPoint: showReadout,
  };
  const chart = timeChart(isDrift ? "div.plot.tall" : "div.plot", `${title} over time`, look, signal);
  const element = h("section.card", { title: question }, cardHead(title, readout), caption, chart.box);

  function showReadout() {
    const pointed = chart.pointed();
    const at = pointed ?? featured ?? history.row.length - 1;
    const where = isDrift ? placeName(history, at, zone) : `row ${whole(history.row[at])}`;
    const then = edges && (pointed != null || !band) && [edges[0][at], edges[1][at]];
    if (!isDrift)
      fill(caption, then ? bandKey(then, "then") : band && bandKey(band, isLive ? "now" : "at the end"));
    const value = (isDrift ? driftFigure : figure)(history[name][at]);
    const when = pointed != null ? where : featured != null && "at its worst";
    fill(readout, when && h("span.muted", when), h("strong", value));
  }

  function valueRange(_, least, most) {
    if (isDrift) return [0, 1.08 * Math.max(most ?? 0, scale(1.25))];
    const known = [least, most, ...(edges?.flat() ?? band ?? [])].filter((value) => value != null);
    const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
    const margin = 0.15 * (high - low) || 0.05;
    return [Math.max(low - margin, 0), high + margin];
  }

  function drawBackground(plot, { spans }) {
    const shown = edges ?? band?.map((edge) => history.row.map(() => edge));
    if (shown) drawBand(plot, ...shown, true);
    drawAlerts(plot, spans, isDrift);
    const [y, { left, width }] = [plot.valToPos(scale(1), "y", true), plot.bbox];
    if (isDrift) drawDashes(plot, "bad", [left, y], [left + width, y]);
  }

  function update(detail, axis, place) {
    [history, band, zone, featured] = [detail.history, detail.bands[name], axis.zone, place];
    edges = history[`${name}_low`] && [history[`${name}_low`], history[`${name}_high`]];
    element.hidden = !history[name].some((value) => value != null);
    if (element.hidden) return;
    const values = history[name].map((value) => (value == null ? null : scale(value)));
    chart.show(axis, [history.seconds ?? history.row, values]);
    if (isDrift) fill(caption, driftKey(axis));
    showReadout();
  }

  return { element, update };
}

function driftKey(axis) {
  return [
    h("span.key.threshold", "Threshold"),
    h("span.key.span", "Alerting"),
    axis.spans.change.length > 0 && h("span.key.change", "Changed"),
    axisHint(axis),
  ];
}

function bandKey([low, high], when) {
  return low == null || high == null
    ? "No normal band"
    : h("span.key.band", `Normal ${when}: ${figure(low)} to ${figure(high)}`);
}

/** The threshold, and those round values that have room beside it and each other. */
function driftSplits(_plot, _axis, _least, most) {
  const kept = [0, Math.log1p(1)];
  for (const tick of DRIFT_TICKS.map(Math.log1p)) {
    if (tick <= most && kept.every((other) => Math.abs(other - tick) > most / 9)) kept.push(tick);
  }
  return kept.sort((a, b) => a - b);
}

function driftLabels(_plot, ticks) {
  return ticks.map((tick) => Math.expm1(tick).toLocaleString("en", { notation: "compact" }));
}
