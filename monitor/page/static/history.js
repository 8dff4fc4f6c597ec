// Drift and the indices over time. The charts share their cursor and their zoom.

import { fill, h } from "./dom.js";
import { driftFigure, figure, utc, whole } from "./format.js";
import { cardHead } from "./parts.js";
import { colour, dashes, mountPlot, plotAxis, withinPlot } from "./plot.js";
import { isLive } from "./source.js";

const CHARTS = [
  ["drift", "Drift", "The evidence of something new. An alert fires from 1."],
  ["bsi", "BSI", "Do the regimes' shares of rows match their shares of volume?"],
  ["bsi_radius", "BSI by radius", "The same balance, by each regime's typical radius."],
  ["dbi", "DBI", "How wide are the regimes, beside the distances between them?"],
];
const DRIFT_TICKS = [0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1e3, 1e4, 1e5, 1e6];
// For uPlot: from what spacing of ticks, in seconds, a format holds; then what a new year or day adds.
const TIME_TICKS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, ":{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];

export function historyCharts(signal) {
  const reset = h("button.button", { hidden: "" }, "Show all");
  let detail, zoom;
  const charts = CHARTS.map(([name, ...texts]) => historyChart(name, ...texts, setZoom, signal));
  const [drift, ...indices] = charts.map((chart) => chart.element);
  drift.querySelector("h2").after(reset);
  reset.addEventListener("click", () => setZoom(null));

  function setZoom(range) {
    zoom = range;
    reset.hidden = !zoom;
    update(detail);
  }

  function update(latest) {
    if (detail && !detail.history.seconds !== !latest.history.seconds) [zoom, reset.hidden] = [null, true];
    detail = latest;
    for (const chart of charts) chart.update(detail, zoom);
  }

  return { element: h("div.stack", drift, h("div.indices", indices)), update };
}

function historyChart(name, title, question, setZoom, signal) {
  const isDrift = name === "drift";
  // Drift may be a hundred times its threshold, which must still show.
  const scale = isDrift ? Math.log1p : (value) => value;
  const box = h(isDrift ? "div.plot.tall" : "div.plot", { role: "img", "aria-label": `${title} over time` });
  const [readout, caption] = [h("span.readout"), h("p.caption")];
  const element = h("section.card", { title: question }, cardHead(title, readout), caption, box);
  let plot, history, band, edges, span;

  function showReadout() {
    const isPointed = plot?.cursor.idx != null && plot.cursor.idx < history.row.length;
    const at = isPointed ? plot.cursor.idx : history.row.length - 1;
    const where = isPointed && (history.seconds && isDrift ? `${utc(history.seconds[at])}, row ` : "row ");
    const then = isPointed && edges && [edges[0][at], edges[1][at]];
    if (!isDrift) fill(caption, then ? bandKey(then, "then") : bandKey(band, isLive ? "now" : "at the end"));
    const value = (isDrift ? driftFigure : figure)(history[name][at]);
    fill(readout, where && h("span.muted", where, whole(history.row[at])), h("strong", value));
  }

  function valueRange(_, least, most) {
    if (isDrift) return [0, 1.08 * Math.max(most ?? 0, scale(1.25))];
    const known = [least, most, ...(edges?.flat() ?? band)].filter((value) => value != null);
    const [low, high] = [Math.min(...known), Math.max(...known)];
    const margin = 0.15 * (high - low) || 0.05;
    return [Math.max(low - margin, 0), high + margin];
  }

  function options() {
    const values = history.seconds ? TIME_TICKS : (_, rows) => rows.map((row) => (row % 1 ? "" : whole(row)));
    return {
      tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
      padding: [6, 22, 0, 0],
      scales: { x: { time: Boolean(history.seconds), range: () => span }, y: { range: valueRange } },
      axes: [
        plotAxis({ values, space: 70, size: history.seconds ? 38 : 24, grid: { show: false } }),
        plotAxis({ size: 46, space: 22, ...(isDrift && { splits: driftSplits, values: driftLabels }) }),
      ],
      series: [
        {},
        { stroke: () => colour("accent"), width: 1.5, points: { show: () => history.row.length < 30 } },
      ],
      cursor: { y: false, sync: { key: "history" }, drag: { setScale: false } },
      hooks: {
        drawAxes: [
          (chart) => drawBand(chart, edges ?? band.map((edge) => history.row.map(() => edge))),
          (chart) => drawAlerts(chart, history.spans, isDrift ? scale(1) : null),
        ],
        setCursor: [showReadout],
        setSelect: [zoomToSelection],
      },
    };
  }

  function zoomToSelection(chart) {
    const { left, width } = chart.select;
    chart.setSelect({ width: 0, height: 0 }, false);
    if (width > 8 && chart.over.matches(":hover"))
      setZoom([left, left + width].map((x) => chart.posToVal(x, "x")));
  }

  function update(detail, zoom) {
    history = detail.history;
    band = detail.bands[name] ?? [];
    edges = history[`${name}_low`] && [history[`${name}_low`], history[`${name}_high`]];
    element.hidden = !history[name].some((value) => value != null);
    if (element.hidden) return;
    const along = history.seconds ?? history.row;
    span = zoom ?? (along.length > 1 ? [along[0], along.at(-1)] : [along[0] - 1, along[0] + 1]);
    const data = [along, history[name].map((value) => (value == null ? null : scale(value)))];
    if (plot && plot.scales.x.time !== Boolean(history.seconds)) plot = plot.destroy();
    if (plot) plot.setData(data);
    else plot = mountPlot(box, options(), data, signal);
    if (isDrift) fill(caption, driftKey(history));
    showReadout();
  }

  box.addEventListener("dblclick", () => setZoom(null));
  return { element, update };
}

function driftKey(history) {
  const axis = history.seconds ? "Times are UTC." : "By row.";
  return [
    h("span.key.threshold", "Threshold"),
    h("span.key.span", "Alerting"),
    history.spans.change.length > 0 && h("span.key.change", "Changed"),
    h("span", axis, " Drag to zoom."),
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

/** Each window's band reaches to the next window, and the first and last to the chart's edges. */
function drawBand(plot, [lows, highs]) {
  const y = (value) => plot.valToPos(value, "y", true);
  withinPlot(plot, (ctx, { left, width }) => {
    const xs = plot.data[0].map((along) => plot.valToPos(along, "x", true));
    [xs[0], xs[xs.length]] = [Math.min(xs[0], left), Math.max(xs.at(-1), left + width)];
    ctx.beginPath();
    lows?.forEach((low, at) => {
      if (low == null || highs[at] == null) return;
      ctx.rect(xs[at], y(highs[at]), xs[at + 1] - xs[at], Math.max(y(low) - y(highs[at]), 1));
    });
    ctx.fillStyle = colour("band");
    ctx.fill();
  });
}

function drawAlerts(plot, spans, threshold) {
  const y = (value) => plot.valToPos(value, "y", true);
  withinPlot(plot, (ctx, { left, top, width, height }) => {
    // Over a band, a tint would be muddy, so there an alert is a strip along the bottom.
    const depth = threshold == null ? 3 * devicePixelRatio : height;
    ctx.fillStyle = colour(threshold == null ? "bad" : "span");
    fillSpans(plot, spans.drift, top + height - depth, depth);
    ctx.fillStyle = colour("change");
    fillSpans(plot, spans.change, top, 4 * devicePixelRatio);
    if (threshold == null) return;
    ctx.strokeStyle = colour("bad");
    ctx.setLineDash(dashes());
    ctx.beginPath();
    ctx.moveTo(left, y(threshold));
    ctx.lineTo(left + width, y(threshold));
    ctx.stroke();
  });
}

/** However short an alert was, it gets a width that shows. */
function fillSpans(plot, spans, top, height) {
  const { ctx, bbox } = plot;
  const x = (place) => (place == null ? bbox.left + bbox.width : plot.valToPos(place, "x", true));
  ctx.beginPath();
  for (const [start, end] of spans) {
    ctx.rect(x(start) - devicePixelRatio, top, x(end) - x(start) + 2 * devicePixelRatio, height);
  }
  ctx.fill();
}
