// Some rows against the baseline's, on two axes of the reader's choice.

import { fill, h } from "./dom.js";
import { whole } from "./format.js";
import { cardHead } from "./parts.js";
import { colour, dashes, mountPlot, plotAxis, regimeHue, tickText, widestTick, withinPlot } from "./plot.js";

const MOST_OUTLINES = 12;
const LEAST_FOR_OUTLINE = 8;
// Any further, and the baseline would shrink to a line.
const MOST_STRIDES = 40;

/** `subject` names the rows that are set against the baseline's. */
export function regimeMap(signal, subject) {
  const box = h("div.plot.square", { role: "img", "aria-label": `${subject} against the baseline's` });
  const choosers = ["Across", "Up"].map((label) => h("select", { "aria-label": label }));
  const controls = h("span.choosers", choosers[1], "against", choosers[0]);
  const caption = h("p.caption");
  const chosen = [null, null];
  let plot, latest, scene;

  choosers.forEach((chooser, side) =>
    chooser.addEventListener("change", () => {
      chosen[side] = chooser.value;
      update(...latest);
    }),
  );

  function options() {
    const axis = (side, size) =>
      plotAxis({
        size,
        ...(!side && !scene.isPlane && { grid: { show: false } }),
        space: side ? 36 : 80,
        splits: (...given) => scene.axes[side].ticks?.map(([at]) => at) ?? evenTicks(...given.slice(2, 5)),
        values: (_, ticks) => scene.axes[side].ticks?.map(([, text]) => text) ?? ticks.map(tickText),
      });
    return {
      padding: [6, 12, 0, 0],
      scales: {
        x: { time: false, range: () => scene.axes[0].range },
        y: { range: () => scene.axes[1].range },
      },
      axes: [axis(0, 24), axis(1, widestTick)],
      series: [{}, { paths: () => null, points: { show: false } }],
      cursor: { show: false },
      hooks: { draw: [(chart) => drawScene(chart, scene)] },
    };
  }

  /** `blamed` is the sensor that an alert names, if any. */
  function update(detail, blamed) {
    latest = [detail, blamed];
    const { axes } = detail.map;
    const isPlane = axes.length > 1;
    controls.hidden = axes.length < 3;
    let shown = [orderAxis(detail.map, subject), axes.length ? inUnits(axes[0]) : stateAxis(detail)];
    if (isPlane) {
      const suspect = axes.length > 2 ? axes.find((axis) => axis.sensor && axis.name === blamed) : null;
      const picks = [axes[0], suspect ?? axes[1]].map(
        (usual, side) => axes.find((axis) => axisId(axis) === chosen[side]) ?? usual,
      );
      choosers.forEach((chooser, side) => {
        fill(
          chooser,
          axes.map((axis) => h("option", { value: axisId(axis) }, axis.name)),
        );
        if (chooser.value !== axisId(picks[side])) chooser.value = axisId(picks[side]);
      });
      shown = picks.map(inUnits);
    }
    scene = {
      axes: shown,
      labels: detail.map,
      isPlane,
      hasOutlines: isPlane && detail.regimes.length <= MOST_OUTLINES,
    };
    const data = shown.map((axis) => axis.range);
    if (plot) plot.setData(data);
    else plot = mountPlot(box, options(), data, signal);
    fill(
      caption,
      isPlane && [h("span.key.then", "Baseline"), h("span.key.now", `${subject}, coloured by regime`)],
      controls.hidden && h("span", shown[1].name, isPlane ? ` against ${shown[0].name}` : ", row by row"),
    );
  }

  return { element: h("section.card", cardHead("Regime map", controls), caption, box), update };
}

function axisId(axis) {
  return `${axis.sensor ? "sensor" : "component"} ${axis.name}`;
}

/** The range is the baseline's. It grows in steps to hold most of the latest rows, and so seldom moves. */
function inUnits({ name, centre, spread, baseline, now }) {
  const sorted = (values) => values.filter((value) => value != null).sort((a, b) => a - b);
  const [normal, recent] = [sorted(baseline), sorted(now)];
  const [low, high] = [normal[0] ?? 0, normal.at(-1) ?? 0];
  const stride = (high - low) / 4 || 1;
  const beyond = (distance) =>
    stride * (0.3 + Math.ceil(Math.min(Math.max(distance / stride - 0.3, 0), MOST_STRIDES)));
  const strays = Math.floor(recent.length / 100);
  const range = [
    low - beyond(low - (recent[strays] ?? low)),
    high + beyond((recent.at(-1 - strays) ?? high) - high),
  ];
  const convert = (values) => values.map((value) => (value == null ? null : centre + spread * value));
  return { name, range: convert(range), baseline: convert(baseline), now: convert(now) };
}

/** With under two features there is no plane, so the two samples stand side by side, each in its order. */
function orderAxis({ baseline, now, rows }, subject) {
  const spaced = (labels, from) => labels.map((_, place) => from + (place + 0.5) / labels.length);
  const ticks = [
    [0.5, `Baseline, ${whole(rows[0])} rows`],
    [1.6, `${subject}, ${whole(rows[1])}`],
  ];
  return { range: [0, 2.1], ticks, baseline: spaced(baseline, 0), now: spaced(now, 1.1) };
}

function stateAxis({ regimes, map }) {
  const every = Math.ceil(regimes.length / 12);
  const short = (name) => (name.length > 14 ? `${name.slice(0, 13)}…` : name);
  const ticks = regimes.map((name, place) => [place, short(name)]).filter(([place]) => place % every === 0);
  const known = (labels) => labels.map((label) => (label < 0 ? null : label));
  return {
    name: "State",
    range: [-0.5, regimes.length - 0.5],
    ticks,
    baseline: known(map.baseline),
    now: known(map.now),
  };
}

function evenTicks(least, most, step) {
  const first = Math.ceil(least / step);
  return Array.from({ length: Math.floor(most / step) - first + 1 }, (_, place) => (first + place) * step);
}

function drawScene(plot, scene) {
  const [then, now] = ["baseline", "now"].map((sample) => pixelsByRegime(plot, scene, sample));
  withinPlot(plot, (ctx) => {
    ctx.globalAlpha = scene.isPlane ? 0.3 : 0.7;
    for (const [label, points] of then) drawDots(ctx, points, scene.isPlane ? "muted" : regimeHue(label));
    ctx.globalAlpha = 0.7;
    for (const [label, points] of now) drawDots(ctx, points, regimeHue(label));
    if (!scene.hasOutlines) return;
    ctx.globalAlpha = 1;
    ctx.lineWidth = 1.5 * devicePixelRatio;
    for (const [label, points] of now) drawOutline(ctx, points, regimeHue(label));
    ctx.setLineDash(dashes());
    for (const points of then.values()) drawOutline(ctx, points, "text");
  });
}

/** A row that lies off the map is put at its edge. */
function pixelsByRegime(plot, { axes: [across, up], labels }, sample) {
  const pixel = (value, { range: [low, high] }, scale) =>
    plot.valToPos(Math.min(Math.max(value, low), high), scale, true);
  const groups = new Map();
  labels[sample].forEach((label, row) => {
    const [x, y] = [across[sample][row], up[sample][row]];
    if (x == null || y == null) return;
    if (!groups.has(label)) groups.set(label, []);
    groups.get(label).push([pixel(x, across, "x"), pixel(y, up, "y")]);
  });
  return groups;
}

function drawDots(ctx, points, hue) {
  ctx.fillStyle = colour(hue);
  for (const [x, y] of points) {
    ctx.beginPath();
    ctx.arc(x, y, 2 * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
  }
}

/** The ellipse at two standard deviations. */
function drawOutline(ctx, points, hue) {
  if (points.length < LEAST_FOR_OUTLINE) return;
  const mean = (term) => points.reduce((sum, [x, y]) => sum + term(x, y), 0) / points.length;
  const [mx, my] = [mean((x) => x), mean((_, y) => y)];
  const [xx, yy, xy] = [
    mean((x) => (x - mx) ** 2),
    mean((_, y) => (y - my) ** 2),
    mean((x, y) => (x - mx) * (y - my)),
  ];
  const gap = Math.hypot((xx - yy) / 2, xy);
  const [long, short] = [gap, -gap].map((part) => 2 * Math.sqrt(Math.max((xx + yy) / 2 + part, 0)));
  ctx.strokeStyle = colour(hue);
  ctx.beginPath();
  ctx.ellipse(mx, my, long, short, Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
  ctx.stroke();
}
