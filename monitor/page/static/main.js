// Shows the view that the address names, and keeps it up to date.

import { alertsView } from "./alerts.js";
import { fill, h } from "./dom.js";
import { fleetView } from "./fleet.js";
import { streamName, whole } from "./format.js";
import { incidentView } from "./incident.js";
import { lookBackView } from "./lookback.js";
import { MONITORS_TITLE, monitorsView, troubleOf } from "./monitors.js";
import { address, currentRoute, streamAddress } from "./route.js";
import { isLive, load } from "./source.js";
import { streamView } from "./stream.js";
import { learnZones, stamp } from "./time.js";

const REFRESH_MS = 2000;
const VIEWS = {
  fleet: fleetView,
  stream: streamView,
  alerts: isLive ? alertsView : lookBackView,
  incident: incidentView,
  monitors: monitorsView,
};
const TAB_OF = { stream: "fleet", incident: "alerts" };
const TABS = { fleet: "Streams", alerts: "Incidents", monitors: MONITORS_TITLE };
const [tabs, pulse, banners, main] = ["tabs", "pulse", "banners", "view"].map((id) =>
  document.getElementById(id),
);

let shown = null;
let lastAnswer = null;
let isPrinting = false;
let turn = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const { view, query } = currentRoute();
  if (!Object.hasOwn(VIEWS, view)) return location.replace(address("fleet"));
  mount(view, query);
  const mine = ++turn;
  const answer = await load(view, query, isPrinting).catch(() => null);
  if (mine !== turn) return;
  if (isLive) timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
  lastAnswer = answer ?? lastAnswer;
  learnZones(lastAnswer?.overview.monitors ?? []);
  showFrame(view, query, answer !== null);
  if (answer) shown.update(answer);
}

/** A view stays while only its search, order, page or zoom changes. */
function mount(view, query) {
  const id = address(view, { monitor: query.monitor, stream: query.stream, id: query.id });
  if (shown?.id !== id) {
    const isFirst = !shown;
    shown?.life.abort();
    const life = new AbortController();
    shown = { id, life, ...VIEWS[view](life.signal) };
    main.replaceChildren(shown.element);
    if (!isFirst) main.focus({ preventScroll: true });
  }
  const page = query.offset ?? "";
  if (shown.page === undefined) scrollTo(0, 0);
  else if (shown.page !== page) main.querySelector(".pager")?.parentElement.scrollIntoView();
  shown.page = page;
}

function showFrame(view, query, isReached) {
  const { firing = 0, changed = 0, monitors = [] } = lastAnswer?.overview ?? {};
  const tab = ([name, text]) =>
    h(
      "a",
      { href: address(name), "aria-current": name === (TAB_OF[view] ?? view) && "page" },
      text,
      name === "alerts" && [
        firing > 0 && h("span.count.alerting", { title: "Firing" }, whole(firing)),
        changed > 0 && h("span.count.changed", { title: "Changed" }, whole(changed)),
      ],
    );
  fill(tabs, Object.entries(TABS).map(tab));
  const [tone, text] = isLive
    ? isReached
      ? ["healthy", "Live"]
      : ["alerting", "Offline"]
    : ["plain", `Report on ${monitors[0].monitor}`];
  fill(pulse, h(`span.pulse.${tone}`, text));
  fill(banners, isReached ? warnings(lastAnswer) : offlineBanner());
  main.classList.toggle("outdated", !isReached);
  const mark = isReached ? (firing ? `(${whole(firing)}) ` : "") : "(offline) ";
  document.title = `${mark}${TABS[view] ?? streamName(query)} · bsimon`;
}

function offlineBanner() {
  const age = lastAnswer ? ` What you see is from ${stamp(lastAnswer.now)}.` : "";
  return h("p.banner.alerting", h("strong", "The daemon cannot be reached."), age, " Trying again.");
}

function warnings({ overview, is_healthy }) {
  const [first, ...others] = overview.monitors.filter(troubleOf);
  const more = others.length > 0 && ` ${whole(others.length)} more with trouble.`;
  return [
    is_healthy === false &&
      h("p.banner.alerting", h("strong", "Scoring has stopped."), " See the daemon's log."),
    first &&
      h("p.banner.stale", h("a", { href: address("monitors") }, first.monitor), ` ${troubleOf(first)}`, more),
  ];
}

/** A report opens on its incidents. Without any, one of a single stream opens on that. */
async function start() {
  if (!isLive && !location.hash) {
    const [{ view: fleet }, { view: incidents }] = await Promise.all([load("fleet", {}), load("alerts", {})]);
    if (incidents.total) location.replace(address("alerts"));
    else if (fleet.total === 1) location.replace(streamAddress(fleet.items[0]));
  }
  document.querySelector(".brand").href = address("fleet");
  for (const event of ["hashchange", "acted"]) addEventListener(event, refresh);
  for (const event of isLive ? [] : ["beforeprint", "afterprint"]) {
    addEventListener(event, () => {
      isPrinting = event === "beforeprint";
      refresh();
    });
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.addEventListener("keydown", (event) => {
    const search = main.querySelector(".search");
    if (event.key !== "/" || !search || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  refresh();
}

start();
