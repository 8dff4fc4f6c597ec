// Moments, in the zone of the input that they came from.

import { whole } from "./format.js";

let zones = new Map();
const formats = new Map();

/** A zone is a name such as Europe/Berlin, a list of `[since, seconds ahead of UTC]`, or null for UTC. */
export function learnZones(monitors) {
  zones = new Map(monitors.map(({ monitor, zone }) => [monitor, zone]));
}

/** A report has one input, whatever its streams call it. */
export function zoneOf({ monitor }) {
  return zones.size === 1 ? [...zones.values()][0] : zones.get(monitor);
}

/** How many seconds the zone's clocks are ahead of UTC at that moment. */
export function offsetAt(seconds, zone) {
  if (!zone) return 0;
  if (Array.isArray(zone)) return (zone.findLast(([since]) => since <= seconds) ?? zone[0])[1];
  if (!formats.has(zone)) {
    formats.set(zone, new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" }));
  }
  const text = formats.get(zone).format(1000 * seconds);
  const [, sign, hours = 0, minutes = 0] = text.match(/GMT([-+])(\d+):(\d+)/) ?? [];
  return (sign === "-" ? -60 : 60) * (60 * hours + Number(minutes));
}

export function zoneName(zone) {
  if (!Array.isArray(zone)) return zone ?? "UTC";
  return [...new Set(zone.map(([, offset]) => offsetName(offset)))].join(" or ");
}

function offsetName(offset) {
  const clock = new Date(1000 * Math.abs(offset)).toISOString().slice(11, 16);
  return offset ? `UTC${offset < 0 ? "-" : "+"}${clock}` : "UTC";
}

export function wallClock(seconds, zone) {
  return new Date(1000 * (seconds + offsetAt(seconds, zone))).toISOString().slice(0, 19).replace("T", " ");
}

export function stamp(seconds, zone) {
  return `${wallClock(seconds, zone)} ${offsetName(offsetAt(seconds, zone))}`;
}

export function secondsOf(moment) {
  return Date.parse(moment.time) / 1000;
}

export function timeOrRow(moment, zone, format = stamp) {
  return moment.time ? format(secondsOf(moment), zone) : `row ${whole(moment.row)}`;
}
