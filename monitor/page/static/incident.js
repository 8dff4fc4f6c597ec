// One incident in depth: its sensors first, and then the regimes and indices as they were then.

import { actionText, incidentActions } from "./actions.js";
import { causeList, endingOf, incidentBadge, incidentLength, incidentMoment, silence } from "./alerts.js";
import { chainCards } from "./chain.js";
import { fill, h } from "./dom.js";
import { driftFigure, streamName, whole } from "./format.js";
import { historyCharts } from "./history.js";
import { regimeMap } from "./map.js";
import { cardHead, empty, fact } from "./parts.js";
import { currentRoute, streamAddress } from "./route.js";
import { sensorCharts } from "./sensors.js";
import { sharesCard } from "./shares.js";
import { isLive } from "./source.js";
import { secondsOf, stamp, timeOrRow, zoneOf } from "./time.js";
import { sharedAxis } from "./timechart.js";

export function incidentView(signal) {
  const [top, chain, shares, bottom] = [h("div.stack"), h("div.columns"), h("section.card"), h("div.stack")];
  const [sensors, history, map] = [
    sensorCharts(signal),
    historyCharts(signal),
    regimeMap(signal, "The incident's rows"),
  ];
  const regimes = h("div.columns", map.element, shares);
  const charts = h("div.stack", { hidden: "" }, sensors.element, chain, regimes, history.element);
  const acting = isLive ? incidentActions() : null;

  function update({ view: incident, now }) {
    acting?.update(incident);
    const exhibit = incident?.exhibit;
    charts.hidden = !exhibit?.row.length;
    fill(top, incident ? [incidentHeading(incident), incidentSummary(incident, now)] : unknownIncident());
    fill(bottom, incident && [charts.hidden && withoutExhibit(incident), courseCard(incident)]);
    if (charts.hidden) return;

    const began = incident.began ?? incident.fired;
    const onset = exhibit.seconds ? secondsOf(began) : began.row;
    const axis = sharedAxis(exhibit, exhibit.history.spans, zoneOf(incident), onset);
    sensors.update(
      exhibit,
      axis,
      [incident, ...(incident.course ?? []).toReversed()].flatMap((each) => each.causes),
    );
    fill(chain, exhibit.chain && chainCards(exhibit.chain));
    regimes.hidden = !exhibit.map;
    if (exhibit.map) {
      map.update(exhibit, incident.sensors[0]);
      fill(shares, sharesCard(exhibit, "Then"));
    }
    history.update(exhibit, axis, incident.resolved && worstWindow(exhibit.history, incident));
  }

  return { element: h("div.stack", top, acting?.element, charts, bottom), update };
}

/** Its last rows are in the first window that closes after them. */
function worstWindow({ row, drift }, { fired, resolved }) {
  const own = [...row.keys()].filter((at) => row[at] >= fired.row && !(row[at - 1] >= resolved.row));
  return own.reduce((worst, at) => (worst == null || drift[at] > drift[worst] ? at : worst), null);
}

function incidentHeading(incident) {
  const title = h("div.title", h("h1.name", streamName(incident)), incidentBadge(incident));
  const facts = [incident.stream && incident.monitor, `incident ${incident.id}`].filter(Boolean).join(" · ");
  const link = h("a.button", { href: streamAddress(incident) }, "Open the stream");
  return h("div.heading", title, h("div.title", h("span.muted", facts), link));
}

function incidentSummary(incident, now) {
  const { kind, began, fired, resolved, peak } = incident;
  const at = (moment) => incidentMoment(incident, moment);
  const quiet = silence(incident, now);
  return h(
    `section.card.leading.summary.${resolved ? "resolved" : kind}`,
    causeList(incident, now),
    quiet && kind !== "stale" && h("p.trouble", `It has fallen silent: ${quiet}.`),
    h(
      "dl.facts.small",
      kind !== "stale" && began && fact("Began about", at(began)),
      fact("Fired", at(fired)),
      resolved
        ? fact(endingOf(resolved), at(resolved))
        : fact("Ended", isLive ? "not yet" : "not in the input"),
      resolved && fact("Stood for", incidentLength(incident)),
      peak != null && fact("Peak drift", driftFigure(peak)),
    ),
  );
}

function courseCard(incident) {
  const { course, actions, updates } = incident;
  if (!course || incident.kind === "stale") return null;
  const heading = (line, at) => {
    if (line.reason)
      return (
        (line.reason === "settled" ? "Stopped getting worse" : endingOf(line)) +
        (line.causes.length ? ". At its worst:" : "")
      );
    if (![undefined, null, "settled"].includes(course[at - 1]?.reason)) return "Stands again";
    return course[at - 1]?.reason || (!at && line.kind === "change")
      ? "A lasting change"
      : at
        ? "Fired again"
        : "Fired";
  };
  const step = (when, title, rest) => h("li", h("span.muted", when), h("div", h("strong", title), rest));
  const lines = course.map((line, at) =>
    step(timeOrRow(line, zoneOf(incident)), heading(line, at), causeList(line)),
  );
  const done = actions.map((action) => step(stamp(action.at, zoneOf(incident)), actionText(action)));
  const untold = updates - course.filter((line, at) => at && !line.reason && !course[at - 1].reason).length;
  const note = untold > 0 && h("span.muted", `${whole(untold)} earlier repeats are left out`);
  return h("section.card", cardHead("Course", note), h("ol.steps", lines, done));
}

function withoutExhibit({ kind, exhibit, course, resolved }) {
  if (kind === "stale") return null;
  let reason = "Its room has gone to newer incidents, or it was not recorded.";
  if (exhibit && !resolved) reason = "They begin with its next rows.";
  if (!course) reason = "The report has them for its worst incidents. Replay this stream's rows alone.";
  return h("section.card", empty("No readings", reason));
}

function unknownIncident() {
  const { query } = currentRoute();
  const link = query.monitor && h("a.button", { href: streamAddress(query) }, "Open its stream");
  const why = "It may be too old to be kept, or its stream may have moved to another daemon.";
  return h("section.card", empty("There is no such incident", [why, link && [h("br"), h("br"), link]]));
}
