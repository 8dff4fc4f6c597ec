// Incidents with their causes, as a list.

import { fill, h } from "./dom.js";
import { ago, counted, lasting, streamName, whole } from "./format.js";
import { badge, empty, pager, searchBox } from "./parts.js";
import { currentRoute, incidentAddress } from "./route.js";
import { secondsOf, stamp, timeOrRow, zoneOf } from "./time.js";

const STANDING = { drift: ["alerting", "firing"], change: ["changed"], stale: ["stale"] };
// By reason: the start of a sentence. Only a recovery means that the machine is well.
const ENDINGS = {
  recovered: "Back to normal",
  settled: "Joined the change that stood",
  accepted: "Accepted as harmless",
  paused: "Watching was paused",
  relearned: "Learned anew",
  withdrawn: "Withdrawn by an undo",
  removed: "No longer watched",
};

export function alertsView() {
  const search = searchBox("Search streams and causes");
  const list = h("section.card.flush");

  function update({ view, now, overview }) {
    search.sync();
    const nothing = currentRoute().query.search
      ? empty("No incident matches")
      : empty("No incidents", "Nothing has fired.");
    const place = (incident) => [
      h("a.name", { href: incidentAddress(incident) }, streamName(incident)),
      overview.monitors.length > 1 && h("span.muted", incident.monitor),
    ];
    const entries = view.items.map((incident) => incidentEntry(incident, now, place(incident)));
    fill(list, view.total ? entries : nothing, pager(view));
  }

  return { element: h("div.stack", h("div.heading", h("h1", "Incidents"), search.element), list), update };
}

export function incidentEntry(incident, now, place = null) {
  const course = incidentCourse(incident, now);
  const open = h(
    "a.button",
    { href: incidentAddress(incident) },
    incident.sensors.length ? "See the readings" : "Open",
  );
  return h(
    "article.incident",
    h("header", incidentBadge(incident), place, h("span.when", incidentTimes(incident, now)), open),
    causeList(incident, now),
    course && h("p.course", course),
  );
}

export function incidentBadge({ kind, resolved, acknowledged }) {
  if (resolved) return badge("resolved", resolved.reason ?? "resolved");
  return [badge(...STANDING[kind]), acknowledged && badge("plain", "acknowledged")];
}

export function endingOf({ reason }) {
  return ENDINGS[reason] ?? "Ended";
}

export function causeList(told, now) {
  if (told.kind === "stale") return h("p", silence(told, now) ?? "no rows arrived for a while");
  const cause = (each) => h("li", h("code", each.kind), h("span", each.summary));
  return told.causes.length ? h("ul.causes", told.causes.map(cause)) : h("p", told.summary);
}

/** For an incident that stands on a stream that is stale. */
export function silence({ silent_since, resolved }, now) {
  return silent_since && !resolved ? silentFor(silent_since, now) : null;
}

export function silentFor(since, now) {
  return `no rows have been read for ${lasting(now - since)}`;
}

/** From its first alert to its end. */
export function incidentLength({ kind, fired, resolved }) {
  const span = kind === "stale" ? resolved.clock - fired.clock : secondsOf(resolved) - secondsOf(fired);
  return span >= 1 || kind === "stale"
    ? lasting(span)
    : counted(Math.max(resolved.row - fired.row, 0), "row");
}

/** Silence has no rows, and goes by the daemon's clock. */
export function incidentMoment(incident, moment) {
  const zone = zoneOf(incident);
  return incident.kind === "stale" ? stamp(moment.clock, zone) : timeOrRow(moment, zone);
}

function incidentTimes(incident, now) {
  const { fired, resolved } = incident;
  const at = (moment) => incidentMoment(incident, moment);
  if (resolved) return `From ${at(fired)} to ${at(resolved)} · stood for ${incidentLength(incident)}`;
  return [`Since ${at(fired)}`, now && fired.clock && `fired ${ago(fired.clock, now)}`]
    .filter(Boolean)
    .join(" · ");
}

/** How it began, went on and ended, in sentences. */
function incidentCourse(incident, now) {
  const { kind, began, fired, updates, latest, settled, resolved } = incident;
  if (kind === "stale") return null;
  const at = (moment) => timeOrRow(moment, zoneOf(incident));
  const sentences = [
    began && began.row < fired.row && `Began about ${at(began)}.`,
    settled && `Settled into a change at ${at(settled)}.`,
    updates > 0 && `Fired again ${updates > 1 ? `${whole(updates)} times, last ` : ""}at ${at(latest)}.`,
    !resolved && kind === "change" && "It has lastingly left its baseline: look at it in working hours.",
    silence(incident, now) && `It has fallen silent: ${silence(incident, now)}.`,
    resolved && `${endingOf(resolved)} at ${at(resolved)}.`,
  ];
  return sentences.filter(Boolean).join(" ") || null;
}
