// Numbers and times in words.

export const UNKNOWN = "–";

export function whole(number) {
  return number.toLocaleString("en");
}

export function counted(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function figure(number) {
  if (number == null) return UNKNOWN;
  const size = Math.abs(number);
  if (size >= 1e6 || (size > 0 && size < 1e-3)) return number.toExponential(1);
  return size >= 100 ? whole(Math.round(number)) : number.toPrecision(3);
}

export function driftFigure(drift) {
  return drift != null && drift < 10 ? drift.toFixed(2) : figure(drift);
}

export function percent(share) {
  if (share == null) return UNKNOWN;
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

export function lasting(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

export function ago(then, now) {
  return now - then < 2 ? "just now" : `${lasting(now - then)} ago`;
}

/** Without a header, columns have numbers for names, which would read as figures. */
export function sensorName(feature) {
  return /^\d+$/.test(feature) ? `column ${feature}` : feature;
}

/** A stream without a key goes by its monitor. */
export function streamName({ monitor, stream }) {
  return stream || monitor || "(no key)";
}
