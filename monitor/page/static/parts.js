// Pieces that several views share.

import { h } from "./dom.js";
import { UNKNOWN, driftFigure, figure, whole } from "./format.js";
import { address, amend, currentRoute } from "./route.js";
import { PAGE, isLive } from "./source.js";

export function badge(tone, text = tone) {
  return h(`span.badge.${tone}`, text);
}

export function empty(title, advice) {
  return h("div.empty", h("strong", title), advice && h("p", advice));
}

export function cardHead(title, ...rest) {
  return h("header", h("h2", title), rest);
}

export function fact(term, value) {
  return h("div", h("dt", term), h("dd", value));
}

/** A bar whose threshold is at the middle, and that never quite fills. */
export function driftMeter(drift) {
  if (drift == null) return h("span.muted", UNKNOWN);
  const share = drift <= 1 ? drift / 2 : 1 - 0.5 / Math.sqrt(drift);
  const bar = h(drift >= 1 ? "span.meter.over" : "span.meter", { style: { "--at": share.toFixed(2) } });
  return h("span.reading", h("span", driftFigure(drift)), bar);
}

/** An index, as a dot beside its normal band, which takes the middle half. */
export function bandGauge([value, low, high]) {
  if (value == null) return h("span.muted", UNKNOWN);
  if (low == null || high == null || low >= high) return h("span.reading", h("span", figure(value)));
  const at = Math.min(Math.max(0.25 + (0.5 * (value - low)) / (high - low), 0), 1);
  const title = `Normal: ${figure(low)} to ${figure(high)}`;
  const gauge = h(value < low || value > high ? "span.gauge.over" : "span.gauge", {
    style: { "--at": at.toFixed(2) },
  });
  return h("span.reading", { title }, h("span", figure(value)), gauge);
}

export function learningBar(progress) {
  const bar = h("progress", { value: progress, "aria-label": "Baseline learned" });
  return h("span.reading", h("span", `${Math.floor(100 * progress)}%`), bar);
}

/** Keeps its text in the address. Call `sync` when that may have changed. */
export function searchBox(label) {
  const element = h("input.search", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
  });
  element.addEventListener("input", () => amend({ search: element.value, offset: 0, order: null }));
  function sync() {
    const { search = "" } = currentRoute().query;
    if (element.value !== search) element.value = search;
  }
  sync();
  return { element, sync };
}

/** A column's heading. A second click turns a report's order round, and on the live page undoes it. */
export function sortHeading(selector, text, sort) {
  const { view, query } = currentRoute();
  const [isChosen, isTurned] = [query.sort === sort, query.sort === `-${sort}`];
  const next = isChosen ? !isLive && `-${sort}` : sort;
  const href = address(view, { ...query, sort: next, offset: 0, order: null });
  const isDescending = isTurned !== ["peak", "lasted"].includes(sort);
  const direction = (isChosen || isTurned) && (isDescending ? "descending" : "ascending");
  return h(selector, { "aria-sort": direction }, h("a.sort", { href }, text));
}

/** Later pages keep the `order` that the first had, however the entries move meanwhile. */
export function pager({ total, offset, items, left_out, order }) {
  if (total <= PAGE && !left_out) return null;
  const { view, query } = currentRoute();
  const turn = (text, to, isThere) =>
    h(
      "a.button",
      isThere
        ? { href: address(view, { ...query, offset: to, order: to && order }) }
        : { "aria-disabled": "true" },
      text,
    );
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h(
      "span.muted",
      total > 0 && `${whole(offset + 1)}–${whole(offset + items.length)} of ${whole(total)}. `,
      left_out > 0 && `The report leaves out ${whole(left_out)} more.`,
    ),
    turn("Previous", Math.max(offset - PAGE, 0), offset > 0),
    turn("Next", offset + PAGE, offset + PAGE < total),
  );
}
