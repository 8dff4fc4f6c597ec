// What an operator can do about an incident or a stream. A report has none of it.

import { fill, h } from "./dom.js";
import { ago, percent, sensorName } from "./format.js";
import { cardHead } from "./parts.js";
import { post } from "./source.js";
import { stamp, zoneOf } from "./time.js";

const PAUSES = { "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "1 week", "": "until resumed" };
const ALL_SENSORS = "*";

export function incidentActions() {
  let incident;
  const [controls, panel] = actionPanel((action) =>
    action === "undo"
      ? ["undo", { monitor: incident.monitor, stream: incident.stream }]
      : [`incidents/${incident.id}/${action}`, { monitor: incident.monitor }],
  );
  const element = h("section.card.acting", { hidden: "" }, panel);

  function update(latest) {
    incident = latest;
    const stands = incident && !incident.resolved;
    const offers = [
      stands &&
        !incident.acknowledged &&
        offer("acknowledge", "Acknowledge", "It is real. Tell of it again only if it gets worse."),
      stands &&
        incident.kind !== "stale" &&
        offer("accept", "Accept as normal", "It is harmless. The old normal stays too."),
      incident?.can_undo && offer("undo", "Undo", "Bring this incident back, and what was known then."),
    ].filter(Boolean);
    element.hidden = !offers.length;
    fill(controls, offers);
  }

  return { element, update };
}

export function streamActions() {
  let stream;
  const [length, sensor] = [h("select", { "aria-label": "Pause for" }), h("select", { "aria-label": "What to relearn" })];
  fill(length, Object.entries(PAUSES).map(([value, text]) => h("option", { value }, text)));
  const [controls, panel] = actionPanel((action) => {
    const query = { monitor: stream.monitor, stream: stream.stream };
    if (action === "pause" && length.value) query.for = length.value;
    if (action === "relearn" && sensor.value !== ALL_SENSORS) query.feature = sensor.value.slice(1);
    return [action, query];
  });
  const pause = offer("pause", "Pause", "No alerts, staleness or learning.", length);
  const relearn = offer("relearn", "Relearn", "For a replaced sensor, or after an overhaul.", sensor);
  const [resume, undo] = [h("div"), h("div")];
  controls.append(resume, pause, relearn, undo);
  const element = h("section.card.acting", { hidden: "" }, cardHead("Maintenance"), panel);

  function update(latest, now) {
    stream = latest;
    element.hidden = !stream;
    if (!stream) return;
    const { detail, undoable } = stream;
    pause.hidden = stream.state === "paused";
    resume.hidden = !pause.hidden;
    undo.hidden = !undoable;
    fill(resume, offer("resume", "Resume", `It is paused ${pauseEnd(stream)}.`));
    fill(undo, undoable && offer("undo", "Undo", `${actionText(undoable)}, ${ago(undoable.at, now)}.`));
    // A sensor's value has a mark in front, since it may have any name.
    const named = (name) => h("option", { value: `:${name}` }, sensorName(name));
    fill(sensor, detail?.sensitivity.features.map(named), h("option", { value: ALL_SENSORS }, "the whole baseline"));
    const learning = Object.entries(detail?.relearning ?? {});
    const progress = learning.map(([name, share]) => `${sensorName(name)} is being learned: ${percent(share)}.`);
    fill(relearn.lastChild, progress.join(" ") || "For a replaced sensor, or after an overhaul.");
  }

  return { element, update };
}

export function pauseEnd(stream) {
  return stream.paused_until ? `until ${stamp(stream.paused_until, zoneOf(stream))}` : "until it is resumed";
}

export function actionText({ kind, feature }) {
  const texts = {
    acknowledge: "Someone acknowledged it",
    accept: "Someone accepted an incident as normal",
    pause: "Someone paused the stream",
    resume: "The pause ended",
    relearn: feature ? `Someone had ${sensorName(feature)} relearned` : "Someone asked for a new baseline",
    undo: "Someone undid the last action",
  };
  return texts[kind];
}

function offer(action, label, meaning, choice = null) {
  const button = h("button.button", { type: "button", "data-action": action }, label);
  return h("div.offer", h("div.title", button, choice), h("p.muted", meaning));
}

/** `request` gives the path and the query for the action of a button that is pressed. */
function actionPanel(request) {
  const [controls, refusal] = [h("fieldset.offers"), h("p.trouble", { role: "alert", hidden: "" })];
  controls.addEventListener("click", async ({ target, detail: clicks }) => {
    // The second click of a double one may land on the button that has taken the first one's place.
    if (!target.dataset.action || clicks > 1) return;
    controls.disabled = true;
    refusal.textContent = await post(...request(target.dataset.action));
    refusal.hidden = !refusal.textContent;
    controls.disabled = false;
    dispatchEvent(new Event("acted"));
  });
  return [controls, [controls, refusal]];
}
