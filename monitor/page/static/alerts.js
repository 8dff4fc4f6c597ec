// Alerts with their causes.

import { fill, h } from "./dom.js";
import { ago, counted, lasting, streamName, utc, whole } from "./format.js";
import { badge, empty, pager, searchBox } from "./parts.js";
import { currentRoute, streamAddress } from "./route.js";

export function alertsView() {
  const search = searchBox("Search streams and causes");
  const list = h("section.card.flush");

  function update({ view, now, overview }) {
    search.sync();
    const nothing = currentRoute().query.search
      ? empty("No alert matches")
      : empty("No alerts", "Nothing has fired.");
    const place = (incident) => [
      h("a.name", { href: streamAddress(incident) }, streamName(incident)),
      overview.monitors.length > 1 && h("span.muted", incident.monitor),
    ];
    const entries = view.items.map((incident) => incidentEntry(incident, now, place(incident)));
    fill(list, view.total ? entries : nothing, pager(view));
  }

  return { element: h("div.stack", h("div.heading", h("h1", "Alerts"), search.element), list), update };
}

export function incidentEntry(incident, now, place = null) {
  const { kind, summary, causes, resolved } = incident;
  const state = resolved
    ? badge("resolved")
    : kind === "stale"
      ? badge("stale")
      : badge("alerting", "firing");
  const cause = (each) => h("li", h("code", each.kind), h("span", each.summary));
  return h(
    "article.incident",
    h("header", state, place, h("span.when", incidentTimes(incident, now))),
    causes.length ? h("ul.causes", causes.map(cause)) : h("p", summary),
  );
}

function incidentTimes({ kind, fired, resolved }, now) {
  const seconds = (moment) => Date.parse(moment.time) / 1000;
  const parts = [];
  if (now && fired.clock) parts.push(ago(fired.clock, now));
  if (kind === "drift") parts.push(fired.time && utc(seconds(fired)), `row ${whole(fired.row)}`);
  if (resolved) {
    const span = kind === "stale" ? resolved.clock - fired.clock : seconds(resolved) - seconds(fired);
    parts.push(`lasted ${span >= 1 ? lasting(span) : counted(Math.max(resolved.row - fired.row, 0), "row")}`);
  }
  return parts.filter(Boolean).join(" · ");
}
