// Alerts with their causes.

import { fill, h } from "./dom.js";
import { ago, counted, lasting, streamName, utc, whole } from "./format.js";
import { badge, empty, pager, searchBox } from "./parts.js";
import { currentRoute, streamAddress } from "./route.js";

const STANDING = { drift: ["alerting", "firing"], change: ["changed"], stale: ["stale"] };
// By reason: the badge, and the start of a sentence. Only a recovery means that the machine is well.
const ENDINGS = {
  recovered: ["recovered", "Back to normal"],
  settled: ["settled", "Joined the change that stood"],
  accepted: ["accepted", "Accepted as harmless"],
  paused: ["paused", "Watching was paused"],
  relearned: ["relearned", "A new baseline took over"],
  removed: ["removed", "No longer watched"],
};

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
  const state = resolved ? badge("resolved", ENDINGS[resolved.reason]?.[0]) : badge(...STANDING[kind]);
  const cause = (each) => h("li", h("code", each.kind), h("span", each.summary));
  const course = incidentCourse(incident);
  return h(
    "article.incident",
    h("header", state, place, h("span.when", incidentTimes(incident, now))),
    causes.length ? h("ul.causes", causes.map(cause)) : h("p", summary),
    course && h("p.course", course),
  );
}

function secondsOf(moment) {
  return Date.parse(moment.time) / 1000;
}

function timeOrRow(moment) {
  return moment.time ? utc(secondsOf(moment)) : `row ${whole(moment.row)}`;
}

function incidentTimes({ kind, fired, resolved }, now) {
  const parts = [];
  if (now && fired.clock) parts.push(ago(fired.clock, now));
  if (kind !== "stale") parts.push(fired.time && utc(secondsOf(fired)), `row ${whole(fired.row)}`);
  if (resolved) {
    const span = kind === "stale" ? resolved.clock - fired.clock : secondsOf(resolved) - secondsOf(fired);
    parts.push(`lasted ${span >= 1 ? lasting(span) : counted(Math.max(resolved.row - fired.row, 0), "row")}`);
  }
  return parts.filter(Boolean).join(" · ");
}

/** How it began, went on and ended, in sentences. */
function incidentCourse({ kind, began, fired, updates, latest, settled, resolved }) {
  if (kind === "stale") return null;
  const sentences = [
    began && began.row < fired.row && `Began about ${timeOrRow(began)}.`,
    settled && `Settled into a change at ${timeOrRow(settled)}.`,
    updates > 0 && `Fired again ${updates > 1 ? `${whole(updates)} times, last ` : ""}at ${timeOrRow(latest)}.`,
    !resolved && kind === "change" && "It has lastingly left its baseline: look at it in working hours.",
    resolved && `${ENDINGS[resolved.reason]?.[1] ?? "Ended"} at ${timeOrRow(resolved)}.`,
  ];
  return sentences.filter(Boolean).join(" ") || null;
}
