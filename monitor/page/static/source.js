// Where the views get their data: from the daemon, or from the report that this file holds.

import { secondsOf } from "./time.js";

export const PAGE = 50;
const PATIENCE_MS = 8000;

const report = JSON.parse(document.getElementById("report").textContent);
export const isLive = report === null;

/** Resolves to `{ overview, view, now }`. With `isWhole`, a report's list is not cut into pages. */
export const load = isLive ? askDaemon : readReport;

const byName = new Intl.Collator("en", { numeric: true }).compare;
const along = (moment) => (moment ? (moment.time ? secondsOf(moment) : moment.row) : Infinity);
const ascending = (key) => (a, b) => key(a) - key(b) || 0;
// A list that is not sorted is in the report's own order, the worst first.
const SORTS = new Map(
  Object.entries({
    name: (a, b) => byName(a.stream, b.stream),
    peak: ascending((each) => -(each.peak ?? -1)),
    first: ascending((each) => along(each.first_alert)),
    sensor: (a, b) => byName(a.sensors?.[0] ?? "", b.sensors?.[0] ?? ""),
    began: ascending((each) => along(each.began ?? each.fired)),
    ended: ascending((each) => along(each.resolved)),
    lasted: ascending((each) => along(each.began ?? each.fired) - along(each.resolved ?? each.input_end)),
    status: (a, b) => byName(a.resolved?.reason ?? "", b.resolved?.reason ?? ""),
  }),
);

/** Resolves to why it was not done, or to "". If the daemon wants its token, the browser asks for it. */
export async function post(path, query) {
  try {
    const response = await fetch(daemonUrl(`api/v1/${path}`, query), { method: "POST" });
    if (response.status === 401) return "Not done: log in with the daemon's token as the password.";
    return response.ok ? "" : `Not done: ${(await response.json()).error}.`;
  } catch {
    return "The daemon did not answer, so this may not have been done.";
  }
}

function daemonUrl(path, query) {
  // A proxy may serve the page at a prefix without its last slash.
  return `${location.origin}${location.pathname.replace(/\/?$/, "/")}${path}?${new URLSearchParams(query)}`;
}

async function askDaemon(view, query) {
  const url = daemonUrl(`page/${view}`, query);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function readReport(view, query, isWhole = false) {
  const { search = "", state = "", sensor = "", stream = "", id = "" } = query;
  const words = search.toLowerCase().split(/\s+/);
  const holds = (...texts) => words.every((word) => texts.some((text) => text.toLowerCase().includes(word)));
  const views = {
    fleet() {
      const found = report.fleet.items.filter((each) => holds(each.stream));
      const inState = (name) => found.filter((each) => name === "all" || each.state === name);
      const counts = { ...report.fleet.counts };
      if (search) for (const name of Object.keys(counts)) counts[name] = inState(name).length;
      return { counts, ...pageOf(report.fleet, inState(state || "all"), query, isWhole) };
    },
    alerts() {
      const found = report.alerts.items.filter(
        (each) =>
          holds(each.stream, each.summary, ...each.sensors, ...each.causes.map((cause) => cause.summary)) &&
          (!sensor || each.sensors.includes(sensor)),
      );
      return { ...report.alerts, found, ...pageOf(report.alerts, found, query, isWhole) };
    },
    incident: async () =>
      (await unpacked(report.incidents, id)) ?? report.alerts.items.find((each) => each.id === id),
    stream: async () => (await unpacked(report.streams, stream)) ?? withoutCharts(stream),
    monitors: () => null,
  };
  return { overview: report.overview, view: await views[view](), now: null };
}

function pageOf(list, found, { offset: asked, sort = "" }, isWhole) {
  const compare = SORTS.get(sort.replace(/^-/, "")) ?? (() => 0);
  const sorted = found.toSorted(sort.startsWith("-") ? (a, b) => compare(b, a) : compare);
  const last = isWhole ? 0 : Math.floor((found.length - 1) / PAGE) * PAGE;
  const offset = Math.max(0, Math.min(Number(asked) || 0, last));
  const items = isWhole ? sorted : sorted.slice(offset, offset + PAGE);
  return { total: found.length, offset, items, left_out: list.total - list.items.length };
}

async function unpacked(views, name) {
  const packed = views.find((each) => each[0] === name)?.[1];
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function withoutCharts(stream) {
  const summary = report.fleet.items.find((each) => each.stream === stream);
  const incidents = report.alerts.items.filter((each) => each.stream === stream);
  return summary && { ...summary, incidents, detail: null, charted: report.streams.length };
}
