// Each blamed sensor over time, in its own unit, against what was expected of it.

import { fill, h } from "./dom.js";
import { sensorName } from "./format.js";
import { cardHead } from "./parts.js";
import { VALUE_AXIS, colour, withinPlot } from "./plot.js";
import { axisHint, drawAlerts, drawBand, placeName, timeChart } from "./timechart.js";
import { currentZoom, showAllButton } from "./zoom.js";

const BASES = {
  regime: "Expected",
  sensors: "Expected from the other sensors",
  increments: "Usual increment for each row",
};
// Where the machine's own swings are this many times the fault, the difference gets a chart of its own.
const DWARFED = 2.5;

export function sensorCharts(signal) {
  const element = h("div.sensors");
  const cards = new Map();

  function update(exhibit, axis, causes) {
    const wanted = exhibit.sensors.map(({ feature }) => {
      if (!cards.has(feature)) cards.set(feature, sensorCard(feature, signal));
      return cards.get(feature);
    });
    if (wanted.some((card, at) => card.element !== element.children[at]) || element.children[wanted.length]) {
      element.replaceChildren(...wanted.map((card) => card.element));
    }
    exhibit.sensors.forEach((sensor, at) => {
      const cause = causes.find((each) => each.feature === sensor.feature && each.kind !== "novelty");
      wanted[at].update(exhibit, sensor, axis, cause, at === 0);
    });
  }

  return { element, update };
}

function sensorCard(feature, signal) {
  const [readout, caption, reset] = [h("span.readout"), h("p.caption"), showAllButton()];
  const readings = bandedChart("div.plot.tall", `${feature} against what was expected`, showReadout, signal);
  const errors = bandedChart("div.plot", `${feature} less what was expected`, null, signal);
  const below = h("div.difference", h("p.caption", "The reading less what was expected"), errors.box);
  const [head, sentence] = [cardHead(h("span.name", sensorName(feature)), reset, readout), h("p.sentence")];
  const element = h("section.card.sensor", head, sentence, caption, readings.box, below);
  let places, sensor, zone;

  function showReadout() {
    const at = readings.pointed();
    if (at == null) return fill(readout);
    const band = sensor.low[at] != null && `, normal ${sensor.low[at]} to ${sensor.high[at]}`;
    fill(
      readout,
      h("span.muted", placeName(places, at, zone), band),
      h("strong", sensor.value[at] ?? "missing"),
    );
  }

  function update(exhibit, latest, axis, cause, isFirst) {
    [places, sensor, zone] = [exhibit, latest, axis.zone];
    const along = places.seconds ?? places.row;
    reset.hidden = !isFirst || !currentZoom(axis.extent);
    fill(sentence, cause?.summary ?? "Blamed for part of the incident.");
    fill(caption, isFirst ? sensorKey(sensor, axis) : expectedKey(sensor));
    readings.show(axis, along, sensor);
    const less = (values) =>
      values.map((value, at) =>
        value == null || sensor.expected[at] == null ? null : value - sensor.expected[at],
      );
    const difference = Object.fromEntries(
      ["value", "expected", "low", "high"].map((n) => [n, less(sensor[n])]),
    );
    const reach = ([low, high]) => high - low;
    const off = reach(spanOf(difference.value, difference.low, difference.high));
    below.hidden = !(off > 0 && reach(spanOf(sensor.value, sensor.low, sensor.high)) > DWARFED * off);
    if (!below.hidden) errors.show(axis, along, difference);
  }

  return { element, update };
}

function expectedKey({ basis }) {
  return BASES[basis] && h("span.key.expected", BASES[basis]);
}

function sensorKey(sensor, axis) {
  return [
    h("span.key.line", "Reading"),
    expectedKey(sensor),
    BASES[sensor.basis] && h("span.key.band", "Normal"),
    h("span.key.onset", "Onset"),
    axis.spans.drift.length > 0 && h("span.key.strip", "Alerting"),
    axis.spans.change.length > 0 && h("span.key.change", "Changed"),
    axisHint(axis),
  ];
}

function spanOf(...lists) {
  const known = lists.flat().filter((value) => value != null);
  return known.length ? [Math.min(...known), Math.max(...known)] : [0, 0];
}

function bandedChart(selector, label, onPoint, signal) {
  let band;
  const line = (hue, width) => ({ stroke: () => colour(hue), width, points: { show: false } });
  const look = {
    series: [line("good", 1), line("accent", 1.25)],
    range(plot) {
      const [first, last] = plot.series[0].idxs ?? [0, Infinity];
      const [low, high] = spanOf(
        ...[band.value, band.low, band.high].map((all) => all.slice(first, last + 1)),
      );
      const margin = 0.08 * (high - low) || Math.abs(high) / 100 || 1;
      return [low - margin, high + margin];
    },
    axis: { ...VALUE_AXIS, space: 28 },
    before(plot, { spans }) {
      drawBand(plot, band.low, band.high, false);
      drawAlerts(plot, spans, false);
    },
    after: (plot) => drawStrays(plot, band),
    onPoint,
  };
  const chart = timeChart(selector, label, look, signal);

  function show(axis, along, latest) {
    band = latest;
    chart.show(axis, [along, band.expected, band.value]);
  }

  return { ...chart, show };
}

/** A dot for each reading that is out of its band, or that no line reaches. */
function drawStrays(plot, { value, low, high }) {
  withinPlot(plot, (ctx) => {
    value.forEach((reading, at) => {
      const isOut = low[at] != null && (reading < low[at] || reading > high[at]);
      if (reading == null || !(isOut || (value[at - 1] == null && value[at + 1] == null))) return;
      const place = [plot.valToPos(plot.data[0][at], "x", true), plot.valToPos(reading, "y", true)];
      ctx.fillStyle = colour(isOut ? "bad" : "accent");
      ctx.beginPath();
      ctx.arc(...place, 1.75 * devicePixelRatio, 0, 2 * Math.PI);
      ctx.fill();
    });
  });
}
