// Pieces that several views share.

import { h } from "./dom.js";
import { UNKNOWN, driftFigure, figure, whole } from "./format.js";
import { address, currentRoute } from "./route.js";
import { PAGE } from "./source.js";

export function badge(tone, text = tone) {
  return h(`span.badge.${tone}`, text);
}

export function empty(title, advice) {
  return h("div.empty", h("strong", title), advice && h("p", advice));
}

export function cardHead(title, ...rest) {
  return h("header", h("h2", title), rest);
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
  element.addEventListener("input", () => {
    const { view, query } = currentRoute();
    location.replace(address(view, { ...query, search: element.value, offset: 0 }));
  });
  function sync() {
    const { search = "" } = currentRoute().query;
    if (element.value !== search) element.value = search;
  }
  sync();
  return { element, sync };
}

export function pager({ total, offset, items, left_out }) {
  if (total <= PAGE && !left_out) return null;
  const { view, query } = currentRoute();
  const turn = (text, to, isThere) =>
    h(
      "a.button",
      isThere ? { href: address(view, { ...query, offset: to }) } : { "aria-disabled": "true" },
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
