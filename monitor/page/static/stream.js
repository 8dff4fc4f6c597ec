// One stream in depth.

import { pauseEnd, streamActions } from "./actions.js";
import { incidentEntry } from "./alerts.js";
import { fill, h } from "./dom.js";
import { ago, counted, streamName, whole } from "./format.js";
import { historyCharts } from "./history.js";
import { regimeMap } from "./map.js";
import { badge, cardHead, empty, learningBar } from "./parts.js";
import { sensitivityCard } from "./sensitivity.js";
import { sharesCard } from "./shares.js";
import { isLive } from "./source.js";
import { zoneOf } from "./time.js";
import { sharedAxis } from "./timechart.js";

export function streamView(signal) {
  const [top, bottom, shares] = [h("div.stack"), h("div.columns"), h("section.card")];
  const [history, map] = [historyCharts(signal), regimeMap(signal, "Latest rows")];
  const charts = h("div.stack", { hidden: "" }, history.element, h("div.columns", map.element, shares));
  const acting = isLive ? streamActions() : null;
  let lastDetail = null;

  function update({ view: stream, now }) {
    if (stream?.is_busy) stream.detail = lastDetail;
    acting?.update(stream, now);
    if (!stream) {
      charts.hidden = true;
      fill(
        top,
        h("section.card", empty("There is no such stream", "It may have left, or have yet to send a row.")),
      );
      return fill(bottom);
    }
    const { detail, incidents } = stream;
    lastDetail = detail;
    const standing = incidents.filter((incident) => !incident.resolved);
    // A report is read for what happened, so it leads with its last alert even if that is over.
    const leading = isLive || standing.length ? standing : incidents.slice(0, 1);
    fill(
      top,
      streamHeading(stream, now),
      leading.map((incident) =>
        h(
          `section.card.flush.leading.${incident.resolved ? "resolved" : incident.kind}`,
          incidentEntry(incident, now),
        ),
      ),
      absenceNotice(stream),
    );
    charts.hidden = !detail?.history.row.length;
    if (!charts.hidden) {
      history.update(detail, sharedAxis(detail.history, detail.history.spans, zoneOf(stream)));
      map.update(detail, standing.flatMap((incident) => incident.causes)[0]?.feature);
      fill(shares, sharesCard(detail, isLive ? "Now" : "At the end"));
    }
    fill(
      bottom,
      pastAlerts(incidents.slice(leading.length), stream.older_incidents, now),
      detail && h("div.stack.beside", sensitivityCard(detail.sensitivity), baselineCard(detail)),
    );
  }

  return { element: h("div.stack", top, acting?.element, charts, bottom), update };
}

function streamHeading(stream, now) {
  const { detail } = stream;
  const facts = [
    stream.stream && stream.monitor,
    ["stopped", "incomplete"].includes(stream.state) && stream.why,
    stream.state === "paused" && pauseEnd(stream),
    counted(stream.rows, "row"),
    detail && `window ${detail.window}, step ${detail.step}`,
    now && `last row ${ago(stream.last_seen, now)}`,
  ];
  const title = h("div.title", h("h1.name", streamName(stream)), badge(stream.state));
  return h("div.heading", title, h("span.muted", facts.filter(Boolean).join(" · ")));
}

/** Why there are no charts, if there are none. */
function absenceNotice({ state, why, progress, detail, charted, is_busy }) {
  if (state === "learning") {
    return h(
      "section.card.learning",
      cardHead("Learning what is normal"),
      learningBar(progress),
      h("p", `It ${why}.`),
    );
  }
  if (detail?.history.row.length) return null;
  let reason = "They begin when the next window closes.";
  if (is_busy) reason = "The daemon is busy, and will send them when it can.";
  if (charted)
    reason = `The report has them for its ${whole(charted)} worst streams. Replay this one's rows alone.`;
  return h("section.card", empty("No charts", reason));
}

function pastAlerts(past, unlisted, now) {
  if (!past.length) return null;
  const older = unlisted > 0 && h("span.muted", `and ${whole(unlisted)} older`);
  return h(
    "section.card.flush",
    cardHead("Earlier incidents", older),
    past.map((incident) => incidentEntry(incident, now)),
  );
}

function baselineCard({ shared, notes }) {
  const owner = h("span.muted", shared ? "Shared by the fleet" : "This stream's own");
  return h(
    "section.card.fitted",
    cardHead("Baseline", owner),
    h(
      "ul.notes",
      notes.map((note) => h("li", note)),
    ),
  );
}
