// Each monitor's source and rejected rows; in a report, the input's.

import { fill, h } from "./dom.js";
import { ago, counted, whole } from "./format.js";
import { badge, cardHead, empty, fact } from "./parts.js";
import { isLive } from "./source.js";

export const MONITORS_TITLE = isLive ? "Monitors" : "Input";

export function monitorsView() {
  const cards = h("div.stack");
  function update({ overview: { monitors }, now }) {
    fill(cards, monitors.length ? monitors.map((monitor) => monitorCard(monitor, now)) : empty("Starting"));
  }
  return { element: h("div.stack", h("div.heading", h("h1", MONITORS_TITLE)), cards), update };
}

/** What is wrong with a monitor, if anything. */
export function troubleOf({ problem, source_up, source, source_detail, rejecting, is_checkpoint_failing }) {
  if (problem) return `takes no rows: ${problem}.`;
  if (source_up === false)
    return `gets nothing from its ${source} source${source_detail && `: ${source_detail}`}.`;
  if (rejecting) {
    const extent = rejecting.share >= 0.9 ? "all or nearly all" : rejecting.share >= 0.5 ? "most" : "many";
    const rows = isLive
      ? `is rejecting ${extent} of its rows`
      : `has ${counted(rejecting.count, "row")} that could not be read`;
    return `${rows}${rejecting.example ? `, such as ${rejecting.example}` : ""}. ${rejecting.remedy}`;
  }
  return is_checkpoint_failing ? "cannot write its checkpoints." : null;
}

function monitorBadge({ source_up, rejecting }) {
  if (!source_up) return badge("alerting", "down");
  return rejecting ? badge("stale", "rejecting") : badge("healthy", "up");
}

function monitorCard(monitor, now) {
  const { rejected, notes = [] } = monitor;
  const trouble = troubleOf(monitor);
  return h(
    "section.card",
    cardHead(monitor.monitor, isLive && monitorBadge(monitor)),
    trouble && h("p.trouble", `It ${trouble}`),
    h(
      "dl.facts",
      isLive && fact("Source", monitor.source),
      fact("Streams", whole(monitor.streams)),
      fact("Rows", whole(monitor.rows)),
      fact("Rejected", whole(rejected.reduce((sum, { count }) => sum + count, 0))),
      isLive && fact("Checkpoint", monitor.checkpointed_at ? ago(monitor.checkpointed_at, now) : "none"),
    ),
    rejected.length > 0 && [h("h3", "Rejected rows"), h("ul.causes", rejected.map(rejection))],
    notes.length > 0 && [
      h("h3", "Notes"),
      h(
        "ul.notes",
        notes.map((note) => h("li", note)),
      ),
    ],
  );
}

function rejection({ reason, count, example, remedy }) {
  const instance = example && `, ${isLive ? "the latest" : "the first"}: ${example}`;
  return h("li", h("code", reason), h("div", counted(count, "row"), instance, h("p.muted", remedy)));
}
