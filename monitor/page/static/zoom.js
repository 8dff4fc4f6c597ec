// Zooming by mouse, touch or keyboard. The range lives in the address, so that a link keeps it.

import { h } from "./dom.js";
import { amend, currentRoute } from "./route.js";

const LEAST_PIXELS = 8;
// By key: the factor for the range's width, and the share of it by which the range moves.
const ZOOM_KEYS = { "+": [0.5, 0], "=": [0.5, 0], "-": [2, 0], ArrowLeft: [1, -0.25], ArrowRight: [1, 0.25] };
export const ZOOM_HINT = "Drag to zoom, or use + − ← → and 0.";

/** Null if the address has none that overlaps the `extent`. */
export function currentZoom([first, last]) {
  const { query } = currentRoute();
  const [from, to] = [query.from, query.to].map(Number);
  return Number.isFinite(to - from) && from < to && from < last && to > first ? [from, to] : null;
}

function setZoom(range) {
  const [from, to] = (range ?? []).map((edge) => String(Number(edge.toFixed(3))));
  if (!range || range[1] - range[0] > 0.01) amend({ from, to });
}

export function showAllButton() {
  const button = h("button.button", { hidden: "" }, "Show all");
  button.addEventListener("click", () => setZoom(null));
  return button;
}

export function zoomByKeys(box, extent) {
  box.addEventListener("dblclick", () => setZoom(null));
  box.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "0" || event.key === "Escape") return setZoom(null);
    if (!Object.hasOwn(ZOOM_KEYS, event.key)) return;
    event.preventDefault();
    const [factor, move] = ZOOM_KEYS[event.key];
    const [from, to] = currentZoom(extent()) ?? extent();
    zoomWithin(extent(), (from + to) / 2 + move * (to - from), factor * (to - from));
  });
}

function zoomWithin([first, last], middle, width) {
  const from = Math.min(Math.max(middle - width / 2, first), last - width);
  setZoom(width < last - first ? [from, from + width] : null);
}

/** One pointer selects a range, wherever it is let go. Two pinch. */
export function zoomByPointers(plot, extent) {
  const { over } = plot;
  const pointers = new Map();
  const across = ({ clientX }) =>
    Math.min(Math.max(clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const select = (left, width) => plot.setSelect({ left, width, top: 0, height: over.clientHeight }, false);
  const valueAt = (pixel) => plot.posToVal(pixel, "x");

  function letGo() {
    pointers.clear();
    select(0, 0);
  }

  function finish([one, other]) {
    if (!other) {
      const range = [one.start, one.end].sort((a, b) => a - b);
      if (range[1] - range[0] > LEAST_PIXELS) setZoom(range.map(valueAt));
    } else if (Math.abs(one.end - other.end) > LEAST_PIXELS) {
      const perPixel = Math.abs((valueAt(one.start) - valueAt(other.start)) / (one.end - other.end));
      const middle = valueAt((one.start + other.start) / 2);
      const shift = (over.clientWidth - one.end - other.end) / 2;
      zoomWithin(extent(), middle + shift * perPixel, over.clientWidth * perPixel);
    }
  }

  over.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    over.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { start: across(event), end: across(event) });
  });
  over.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    pointer.end = across(event);
    const width = pointers.size > 1 ? 0 : Math.abs(pointer.end - pointer.start);
    select(Math.min(pointer.start, pointer.end), width);
  });
  over.addEventListener("pointerup", () => {
    if (pointers.size) finish([...pointers.values()]);
    letGo();
  });
  over.addEventListener("pointercancel", letGo);
}
