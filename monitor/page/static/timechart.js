// A chart over time or rows. All on a page share their cursor and their zoom.

import { h } from "./dom.js";
import { whole } from "./format.js";
import { colour, dashes, mountPlot, plotAxis, withinPlot } from "./plot.js";
import { offsetAt, stamp, zoneName } from "./time.js";
import { ZOOM_HINT, currentZoom, zoomByKeys, zoomByPointers } from "./zoom.js";

// For uPlot: from what spacing of ticks, in seconds, a format holds; then what a new year or day adds.
const TIME_TICKS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, ":{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];

/** The axis that spans these `{ row, seconds }`. `spans` are the alerts on it. */
export function sharedAxis({ row, seconds }, spans, zone, onset = null) {
  const along = seconds ?? row;
  const extent = along.at(-1) > along[0] ? [along[0], along.at(-1)] : [along[0] - 1, along[0] + 1];
  return { isTimed: Boolean(seconds), extent, spans, zone, onset };
}

export function axisHint({ isTimed, zone }) {
  return h("span", isTimed ? `Times are ${zoneName(zone)}. ` : "By row. ", h("span.hint", ZOOM_HINT));
}

/** Where the place `at` of these `{ row, seconds }` is, in words. */
export function placeName({ row, seconds }, at, zone) {
  return `${seconds ? `${stamp(seconds[at], zone)}, ` : ""}row ${whole(row[at])}`;
}

/** `look` has the series, the range and axis of values, and what to do `before` and `after` drawing. */
export function timeChart(selector, label, look, signal) {
  const box = h(selector, { role: "img", "aria-label": label, tabindex: 0 });
  let plot, axis;
  const extent = () => axis.extent;
  zoomByKeys(box, extent);

  function options() {
    const values = axis.isTimed ? TIME_TICKS : (_, rows) => rows.map((row) => (row % 1 ? "" : whole(row)));
    return {
      tzDate: (seconds) => uPlot.tzDate(new Date(1000 * (seconds + offsetAt(seconds, axis.zone))), "Etc/UTC"),
      padding: [6, 22, 0, 0],
      scales: {
        x: { time: axis.isTimed, range: () => currentZoom(axis.extent) ?? axis.extent },
        y: { range: look.range },
      },
      axes: [
        plotAxis({ values, space: 70, size: axis.isTimed ? 38 : 24, grid: { show: false } }),
        plotAxis({ size: 46, space: 22, ...look.axis }),
      ],
      series: [{}, ...look.series],
      cursor: { y: false, sync: { key: "time" }, bind: { mousedown: () => null, dblclick: () => null } },
      hooks: {
        drawAxes: [(chart) => look.before(chart, axis)],
        draw: [(chart) => drawOnset(chart, axis.onset), (chart) => look.after?.(chart)],
        setCursor: [() => look.onPoint?.()],
      },
    };
  }

  function show(latest, data) {
    axis = latest;
    if (plot && plot.scales.x.time !== axis.isTimed) plot = plot.destroy();
    if (plot) return plot.setData(data);
    plot = mountPlot(box, options(), data, signal);
    zoomByPointers(plot, extent);
  }

  /** The place in the data that the cursor is at, or null. */
  function pointed() {
    return plot?.cursor.idx != null && plot.cursor.idx < plot.data[0].length ? plot.cursor.idx : null;
  }

  return { box, show, pointed };
}

/** Over a band, a tint would be muddy, so there an alert is a strip along the bottom. */
export function drawAlerts(plot, spans, isTinted) {
  withinPlot(plot, (ctx, { top, height }) => {
    const depth = isTinted ? height : 4 * devicePixelRatio;
    ctx.fillStyle = colour(isTinted ? "span" : "bad");
    fillSpans(plot, spans.drift, top + height - depth, depth);
    ctx.fillStyle = colour("change");
    fillSpans(plot, spans.change, top, 4 * devicePixelRatio);
  });
}

export function drawDashes(plot, hue, from, to) {
  withinPlot(plot, (ctx) => {
    ctx.strokeStyle = colour(hue);
    ctx.setLineDash(dashes());
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
  });
}

/** Each place's band reaches halfway to its neighbours. With `isOpen`, the first and last reach the edges. */
export function drawBand(plot, lows, highs, isOpen) {
  const y = (value) => plot.valToPos(value, "y", true);
  withinPlot(plot, (ctx, { left, width }) => {
    const xs = plot.data[0].map((along) => plot.valToPos(along, "x", true));
    const edges = [...xs.map((x, at) => (x + (xs[at - 1] ?? x)) / 2), xs.at(-1)];
    if (isOpen) [edges[0], edges[xs.length]] = [Math.min(xs[0], left), Math.max(xs.at(-1), left + width)];
    ctx.beginPath();
    lows.forEach((low, at) => {
      if (low == null || highs[at] == null) return;
      ctx.rect(edges[at], y(highs[at]), edges[at + 1] - edges[at], Math.max(y(low) - y(highs[at]), 1));
    });
    ctx.fillStyle = colour("band");
    ctx.fill();
  });
}

function drawOnset(plot, onset) {
  if (onset == null) return;
  const [x, { top, height }] = [plot.valToPos(onset, "x", true), plot.bbox];
  drawDashes(plot, "text", [x, top], [x, top + height]);
}

/** However short an alert was, it gets a width that shows. */
function fillSpans(plot, spans, top, height) {
  const { ctx, bbox } = plot;
  const x = (place) => (place == null ? bbox.left + bbox.width : plot.valToPos(place, "x", true));
  ctx.beginPath();
  for (const [start, end] of spans) {
    ctx.rect(x(start) - 2 * devicePixelRatio, top, x(end) - x(start) + 4 * devicePixelRatio, height);
  }
  ctx.fill();
}
