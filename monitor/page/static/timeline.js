// Incidents as bars along the whole input: a lane for each stream or, of one stream, for each sensor.

import { h } from "./dom.js";
import { counted, sensorName, streamName, whole } from "./format.js";
import { cardHead } from "./parts.js";
import { incidentAddress } from "./route.js";
import { offsetAt, secondsOf, timeOrRow, wallClock, zoneName } from "./time.js";

const MOST_LANES = 300;
const MOST_TICKS = 8;
const DAY = 86400;
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DAY_STEPS = [1, 2, 7, 14];
const MONTH_STEPS = [1, 2, 3, 6];

export function timelineCard(incidents, { seconds, rows }, isFleet, zone) {
  const isTimed = Boolean(seconds) && seconds[1] > seconds[0] && incidents.every((each) => each.fired.time);
  const place = (moment) => (isTimed ? secondsOf(moment) : moment.row);
  const start = (each) => place(each.began ?? each.fired);
  const ends = incidents.flatMap((each) => [start(each), place(each.resolved ?? each.latest)]);
  const first = Math.min(isTimed ? seconds[0] : 0, ...ends);
  const last = Math.max(isTimed ? seconds[1] : rows, ...ends);
  const share = (along) => ((along - first) / (last - first || 1)).toFixed(4);

  const lanes = new Map();
  for (const each of incidents.toSorted((a, b) => start(a) - start(b))) {
    const name = isFleet ? streamName(each) : sensorName(each.sensors[0] ?? "The regimes");
    lanes.set(name, [...(lanes.get(name) ?? []), each]);
  }
  const bar = (each, kind, from, to) => {
    const title = `${timeOrRow(each.fired, zone)}: ${each.causes[0]?.summary ?? each.summary}`;
    const style = { "--from": share(from), "--to": share(to) };
    return h(`a.bar.${kind}`, {
      href: incidentAddress(each),
      title,
      "aria-label": title,
      tabindex: -1,
      style,
    });
  };
  const bars = (each) => {
    const end = place(each.resolved ?? each.input_end);
    if (!each.settled) return bar(each, each.kind, start(each), end);
    return [
      bar(each, "change", place(each.settled), end),
      bar(each, "drift", start(each), place(each.settled)),
    ];
  };
  const lane = ([name, own]) =>
    h("div.lane", h("span.name", { title: name }, name), h("div.track", own.map(bars)));
  const ticks = (isTimed ? timeTicks(first, last, zone) : rowTicks(first, last)).map(([along, text]) =>
    h("span.tick", { style: { "--from": share(along) } }, text),
  );
  return h(
    "section.card.timeline",
    cardHead("Timeline"),
    h(
      "p.caption",
      h("span.key.strip", "Drift"),
      h("span.key.change", "Change"),
      h(
        "span",
        isTimed ? `Times are ${zoneName(zone)}.` : "By row.",
        " Each bar runs from the onset to the end.",
      ),
      lanes.size > MOST_LANES && h("span", `The first ${MOST_LANES} of ${counted(lanes.size, "stream")}.`),
    ),
    h(
      "div.scroller.tall",
      h("div.lane.ticks", h("span"), h("div.track", ticks)),
      [...lanes].slice(0, MOST_LANES).map(lane),
    ),
  );
}

function multiples(first, last, step) {
  const from = Math.ceil(first / step);
  return Array.from({ length: Math.floor(last / step) - from + 1 }, (_, at) => (from + at) * step);
}

function roundStep(least) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return unit * [1, 2, 5, 10].find((factor) => unit * factor >= least);
}

function rowTicks(first, last) {
  return multiples(first, last, roundStep((last - first) / MOST_TICKS)).map((row) => [row, whole(row)]);
}

/** Round times on the zone's own clock. */
function timeTicks(first, last, zone) {
  const least = (last - first) / MOST_TICKS;
  const ends = [first, last].map((seconds) => seconds + offsetAt(seconds, zone));
  const step = [...TIME_STEPS, ...DAY_STEPS.map((days) => days * DAY)].find((each) => each >= least);
  const walls = step ? multiples(...ends, step) : monthStarts(...ends, least / (30 * DAY));
  let shown = last - first > DAY ? [5, 16] : [11, step < 60 ? 19 : 16];
  if (!(step < DAY)) shown = [0, step ? 10 : 7];
  return walls.map((wall) => [
    wall - offsetAt(wall - offsetAt(wall, zone), zone),
    wallClock(wall, null).slice(...shown),
  ]);
}

function monthStarts(first, last, least) {
  const [from, to] = [first, last].map((seconds) => new Date(1000 * seconds));
  const month = (date) => 12 * (date.getUTCFullYear() - 1970) + date.getUTCMonth();
  const step = MONTH_STEPS.find((each) => each >= least) ?? 12 * roundStep(least / 12);
  return multiples(month(from) + 1, month(to), step).map((months) => Date.UTC(1970, months) / 1000);
}
