// A report's incidents: when they were, which sensors they blamed, and each of them in a table.

import { incidentBadge, incidentLength } from "./alerts.js";
import { fill, h } from "./dom.js";
import { UNKNOWN, counted, driftFigure, sensorName, streamName, whole } from "./format.js";
import { cardHead, empty, pager, searchBox, sortHeading } from "./parts.js";
import { address, currentRoute, incidentAddress } from "./route.js";
import { secondsOf, timeOrRow, wallClock, zoneName, zoneOf } from "./time.js";
import { timelineCard } from "./timeline.js";

export function lookBackView() {
  const search = searchBox("Search streams and causes");
  const [period, cards] = [h("span.muted"), h("div.stack")];

  function update({ view, overview }) {
    const { query } = currentRoute();
    const [input] = overview.monitors;
    const [zone, isFleet] = [zoneOf(input), input.streams > 1];
    search.sync();
    const span = view.seconds?.map((seconds) => wallClock(seconds, zone)).join(" to ");
    const facts = [counted(view.total, "incident"), span && `${span}, ${zoneName(zone)}`];
    fill(period, facts.filter(Boolean).join(" · "));
    if (!view.total) {
      const nothing =
        query.search || query.sensor ? empty("No incident matches") : empty("No incidents", "Nothing fired.");
      return fill(cards, h("section.card", nothing));
    }
    const filter = query.sensor && [
      h("span", "that blame ", h("span.name", sensorName(query.sensor))),
      h("a.button", { href: address("alerts", { ...query, sensor: null, offset: null }) }, "Show all"),
    ];
    fill(
      cards,
      timelineCard(view.found, view, isFleet, zone),
      sensorSummary(view.found, isFleet, zone, query),
      h(
        "section.card.flush",
        cardHead("Each incident", filter),
        incidentTable(view.items, isFleet, zone),
        pager(view),
      ),
    );
  }

  const title = h("div.title.level", h("h1", "Incidents"), period);
  return { element: h("div.stack", h("div.heading", title, search.element), cards), update };
}

function sensorSummary(incidents, isFleet, zone, query) {
  const bySensor = new Map();
  for (const each of incidents) {
    for (const sensor of each.sensors) {
      if (!bySensor.has(sensor)) bySensor.set(sensor, []);
      bySensor.get(sensor).push(each);
    }
  }
  if (!bySensor.size) return null;
  const leads = ([sensor, own]) => own.filter((each) => each.sensors[0] === sensor).length;
  const when = ({ fired }) => (fired.time ? secondsOf(fired) : fired.row);
  const row = ([sensor, own]) => {
    const worst = own.reduce((a, b) => ((b.peak ?? 0) > (a.peak ?? 0) ? b : a));
    const latest = own.reduce((a, b) => (when(b) > when(a) ? b : a));
    const kinds = own.flatMap((each) => each.causes.filter((cause) => cause.feature === sensor));
    return h(
      "tr",
      h(
        "th",
        h("a.name.link", { href: address("alerts", { ...query, sensor, offset: null }) }, sensorName(sensor)),
      ),
      h("td.number", whole(own.length)),
      h("td.number", whole(leads([sensor, own]))),
      isFleet && h("td.number.minor", whole(new Set(own.map((each) => each.stream)).size)),
      h("td.minor.muted", [...new Set(kinds.map((cause) => cause.kind))].join(", ")),
      h("td.number", h("a.link", { href: incidentAddress(worst) }, driftFigure(worst.peak))),
      h(
        "td.number.minor",
        h("a.link", { href: incidentAddress(latest) }, timeOrRow(latest.fired, zone, wallClock)),
      ),
    );
  };
  const head = h(
    "tr",
    h("th", "Sensor"),
    h("th.number", "Incidents"),
    h("th.number", "As first cause"),
    isFleet && h("th.number.minor", "Streams"),
    h("th.minor", "How"),
    h("th.number", "Worst"),
    h("th.number.minor", "Latest"),
  );
  const rows = [...bySensor].sort((a, b) => leads(b) - leads(a) || b[1].length - a[1].length).map(row);
  const table = h("table.listing.by-sensor", h("thead", head), h("tbody", rows));
  return h("section.card.flush", cardHead("By sensor"), h("div.scroller.tall", table));
}

function incidentTable(incidents, isFleet, zone) {
  const at = (moment) => timeOrRow(moment, zone, wallClock);
  const row = (each) =>
    h(
      "tr",
      h("td.state", incidentBadge(each)),
      isFleet && h("td.stream", h("span.name", streamName(each))),
      h(
        "td.cause",
        h("a.whole-row", { href: incidentAddress(each) }, each.causes[0]?.summary ?? each.summary),
        each.sensors.length > 1 && h("p.why", "Also ", each.sensors.slice(1).map(sensorName).join(", ")),
      ),
      h("td.moment", at(each.began ?? each.fired)),
      h("td.moment.minor", each.resolved ? at(each.resolved) : UNKNOWN),
      h(
        "td.number.minor",
        incidentLength({ fired: each.began ?? each.fired, resolved: each.resolved ?? each.input_end }),
      ),
      h("td.number.peak-drift", driftFigure(each.peak)),
    );
  const head = h(
    "tr",
    sortHeading("th", "Status", "status"),
    isFleet && sortHeading("th", "Stream", "name"),
    sortHeading("th", "First cause", "sensor"),
    sortHeading("th", "Began", "began"),
    sortHeading("th.minor", "Ended", "ended"),
    sortHeading("th.number.minor", "Lasted", "lasted"),
    sortHeading("th.number", "Peak", "peak"),
  );
  return h("table.listing.incidents", h("thead", head), h("tbody", incidents.map(row)));
}
