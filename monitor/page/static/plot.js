// What the charts share: the theme's colours, axes, and a uPlot that follows the size of its box.

const PALETTE = 8;

export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** The name of a regime's colour. A row that is in no regime has the label -1. */
export function regimeHue(label) {
  return label < 0 ? "muted" : `regime-${label % PALETTE}`;
}

export function plotAxis(options) {
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const grid = { stroke: () => colour("grid"), width: 1 };
  return { stroke: () => colour("muted"), font, grid, ticks: { show: false }, gap: 6, ...options };
}

export function tickText(value) {
  return String(Number(value.toPrecision(13)));
}

/** The room that an upright axis needs for its texts. */
export function widestTick(_plot, texts) {
  return 16 + 7 * Math.max(4, ...(texts ?? []).map((text) => text.length));
}

/** An upright axis with every digit that its ticks need. */
export const VALUE_AXIS = { size: widestTick, values: (_, ticks) => ticks.map(tickText) };

/** Stops when `signal` aborts. */
export function mountPlot(box, options, data, signal) {
  const size = () => ({ width: box.clientWidth || 300, height: box.clientHeight || 150 });
  const plot = new uPlot({ ...size(), legend: { show: false }, ...options }, data, box);
  const observer = new ResizeObserver(() => plot.setSize(size()));
  observer.observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(), { signal });
  // Paper has its own width and colours, and no observer is called before it is printed.
  matchMedia("print").addEventListener("change", () => plot.batch(() => plot.setSize(size())), { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    plot.destroy();
  });
  return plot;
}

/** Calls `draw` with a canvas that is clipped to the plot's area, and restores it afterwards. */
export function withinPlot({ ctx, bbox }, draw) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.lineWidth = devicePixelRatio;
  draw(ctx, bbox);
  ctx.restore();
}

export function dashes() {
  return [4 * devicePixelRatio, 3 * devicePixelRatio];
}
