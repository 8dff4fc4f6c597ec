// Where the views get their data: from the daemon, or from the report that this file holds.

export const PAGE = 50;
const PATIENCE_MS = 8000;

const report = JSON.parse(document.getElementById("report").textContent);
export const isLive = report === null;

/** Resolves to `{ overview, view, now }`. */
export const load = isLive ? askDaemon : readReport;

async function askDaemon(view, query) {
  // A proxy may serve the page at a prefix without its last slash.
  const base = location.origin + location.pathname.replace(/\/?$/, "/");
  const url = `${base}page/${view}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function readReport(view, { search = "", state = "", offset = 0, stream = "" }) {
  const holds = (...texts) => texts.some((text) => text.toLowerCase().includes(search.toLowerCase()));
  const views = {
    fleet() {
      const found = report.fleet.items.filter((each) => holds(each.stream));
      const counts = search ? {} : report.fleet.counts;
      if (search) for (const each of found) counts[each.state] = (counts[each.state] ?? 0) + 1;
      return {
        counts,
        ...pageOf(
          report.fleet,
          found.filter((each) => !state || each.state === state),
          offset,
        ),
      };
    },
    alerts: () =>
      pageOf(
        report.alerts,
        report.alerts.items.filter((a) => holds(a.stream, a.summary)),
        offset,
      ),
    stream: () => report.streams.find((each) => each.stream === stream) ?? withoutCharts(stream),
    monitors: () => null,
  };
  return { overview: report.overview, view: views[view](), now: null };
}

function pageOf(list, found, asked) {
  const offset = Math.max(0, Math.min(Number(asked) || 0, Math.floor((found.length - 1) / PAGE) * PAGE));
  const items = found.slice(offset, offset + PAGE);
  return { total: found.length, offset, items, left_out: list.total - list.items.length };
}

function withoutCharts(stream) {
  const summary = report.fleet.items.find((each) => each.stream === stream);
  const incidents = report.alerts.items.filter((each) => each.stream === stream);
  return summary && { ...summary, incidents, detail: null, charted: report.streams.length };
}
