// All streams, worst first.

import { fill, h } from "./dom.js";
import { ago, streamName, whole } from "./format.js";
import { badge, bandGauge, driftMeter, empty, learningBar, pager, searchBox } from "./parts.js";
import { address, currentRoute, streamAddress } from "./route.js";
import { isLive } from "./source.js";

const STATES = ["alerting", "stale", "changed", "recovered", "waiting", "learning", "stopped", "healthy"];
const ALWAYS_COUNTED = isLive
  ? ["alerting", "stale", "changed", "learning", "healthy"]
  : ["alerting", "changed", "recovered", "healthy"];

export function fleetView() {
  const search = searchBox("Search streams");
  const tiles = h("nav.tiles", { "aria-label": "States" });
  const list = h("section.card.flush");
  let order = [];

  /** Drift wavers, and a row must not slip away from someone who is about to open it. */
  function steadied(items) {
    if (list.querySelector("tbody:hover, tbody:focus-within")) {
      const rank = (item) => order.indexOf(streamAddress(item)) + 1 || order.length + 1;
      items.sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || rank(a) - rank(b));
    }
    order = items.map(streamAddress);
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

function stateTiles(counts, query) {
  const tile = (state, count) =>
    h(
      `a.tile.${count && state ? state : "plain"}`,
      {
        href: address("fleet", { search: query.search, state }),
        "aria-current": (query.state ?? "") === state && "true",
      },
      h("strong", whole(count)),
      h("span", state || "all"),
    );
  const shown = STATES.filter((state) => counts[state] || ALWAYS_COUNTED.includes(state));
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return [tile("", all), shown.map((state) => tile(state, counts[state] ?? 0))];
}

function fleetHead() {
  return h(
    "tr",
    h("th.state", "State"),
    h("th", "Stream"),
    h("th.score", isLive ? "Drift" : "Peak drift"),
    h("th.score.minor", "BSI"),
    h("th.score.minor", "DBI"),
    h("th.number.minor", isLive ? "Last row" : "Rows"),
  );
}

function fleetRow(stream, now, namesMonitor) {
  return h(
    "tr",
    h("td.state", badge(stream.state)),
    h(
      "td.stream",
      h("a.name", { href: streamAddress(stream) }, streamName(stream)),
      namesMonitor && h("span.muted.monitor", stream.monitor),
      stream.why && h("p.why", stream.why),
    ),
    h("td.score", stream.state === "learning" ? learningBar(stream.progress) : driftMeter(stream.drift)),
    h("td.score.minor", bandGauge(stream.bsi)),
    h("td.score.minor", bandGauge(stream.dbi)),
    h("td.number.minor.muted", isLive ? ago(stream.last_seen, now) : whole(stream.rows)),
  );
}
