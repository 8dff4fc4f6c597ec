// All streams, worst first.

import { pauseEnd } from "./actions.js";
import { fill, h } from "./dom.js";
import { silentFor } from "./alerts.js";
import { UNKNOWN, ago, driftFigure, streamName, whole } from "./format.js";
import { badge, bandGauge, driftMeter, empty, learningBar, pager, searchBox, sortHeading } from "./parts.js";
import { address, currentRoute, streamAddress } from "./route.js";
import { isLive } from "./source.js";
import { timeOrRow, wallClock, zoneOf } from "./time.js";

const ALWAYS_COUNTED = isLive
  ? ["alerting", "stale", "changed", "learning", "healthy"]
  : ["alerting", "changed", "recovered", "healthy"];

export function fleetView() {
  const search = searchBox("Search streams");
  const tiles = h("nav.tiles", { "aria-label": "States" });
  const list = h("section.card.flush");
  let [order, listed] = [[], null];

  /** Drift wavers, and a row must not slip away from someone who is about to open it. */
  function steadied(items) {
    if (list.querySelector("tbody:hover, tbody:focus-within") && listed === location.hash) {
      const rank = (item) => order.indexOf(streamAddress(item)) + 1 || order.length + 1;
      items.sort((a, b) => rank(a) - rank(b));
    }
    [order, listed] = [items.map(streamAddress), location.hash];
    return items;
  }

  function update({ view, now, overview }) {
    const { query } = currentRoute();
    search.sync();
    fill(tiles, stateTiles(view.counts, query));
    const rows = steadied(view.items).map((stream) => fleetRow(stream, now, overview.monitors.length > 1));
    const nothing =
      query.search || query.state
        ? empty("No stream matches")
        : empty("No streams yet", "A stream appears with its first row.");
    fill(
      list,
      view.total ? h("table.fleet", h("thead", fleetHead()), h("tbody", rows)) : nothing,
      pager(view),
    );
  }

  return {
    element: h("div.stack", h("div.heading", h("h1", "Streams"), search.element), tiles, list),
    update,
  };
}

function stateTiles({ all, ...counts }, query) {
  const tile = (state, count) =>
    h(
      `a.tile.${count && state ? state : "plain"}`,
      {
        href: address("fleet", { search: query.search, sort: query.sort, state }),
        "aria-current": (query.state ?? "") === state && "true",
      },
      h("strong", whole(count)),
      h("span", state || "all"),
    );
  const shown = Object.keys(counts).filter((state) => counts[state] || ALWAYS_COUNTED.includes(state));
  return [tile("", all), shown.map((state) => tile(state, counts[state]))];
}

function fleetHead() {
  return h(
    "tr",
    h("th.state", "State"),
    sortHeading("th", "Stream", "name"),
    isLive && h("th.score", "Drift"),
    sortHeading(isLive ? "th.peak.minor" : "th.score", isLive ? "Peak" : "Peak drift", "peak"),
    sortHeading("th.moment.minor", "First alert", "first"),
    h("th.score.slight", "BSI"),
    h("th.score.slight", "DBI"),
    h("th.number.minor", isLive ? "Last row" : "Rows"),
  );
}

function fleetRow(stream, now, namesMonitor) {
  const why = [
    stream.state === "paused" ? pauseEnd(stream) : stream.why,
    stream.is_stale && silentFor(stream.last_seen, now),
  ]
    .filter(Boolean)
    .join("; ");
  const first = stream.first_alert ? timeOrRow(stream.first_alert, zoneOf(stream), wallClock) : UNKNOWN;
  return h(
    "tr",
    h("td.state", badge(stream.state)),
    h(
      "td.stream",
      h("a.name", { href: streamAddress(stream) }, streamName(stream)),
      namesMonitor && h("span.muted.monitor", stream.monitor),
      why && h("p.why", why),
    ),
    h("td.score", stream.state === "learning" ? learningBar(stream.progress) : driftMeter(stream.drift)),
    isLive && h("td.peak.minor", driftFigure(stream.peak)),
    h("td.moment.minor.muted", first),
    h("td.score.slight", bandGauge(stream.bsi)),
    h("td.score.slight", bandGauge(stream.dbi)),
    h("td.number.minor.muted", isLive ? ago(stream.last_seen, now) : whole(stream.rows)),
  );
}
