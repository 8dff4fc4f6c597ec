// How small a fault each sensor would show.

import { h } from "./dom.js";
import { UNKNOWN, figure } from "./format.js";
import { cardHead } from "./parts.js";
import { isLive } from "./source.js";

export function sensitivityCard({ features, least, spread }) {
  if (!features.length) return null;
  const order = [...features.keys()].sort((a, b) => (least[a] == null) - (least[b] == null));
  const row = (at) =>
    h(
      "tr",
      h("th", h("span.name", features[at])),
      h("td.number", least[at] == null ? "never a cause" : `±${figure(least[at])}`),
      h("td.number.muted", least[at] != null && spread[at] > 0 ? figure(least[at] / spread[at]) : UNKNOWN),
    );
  const head = h("tr", h("th", "Sensor"), h("th.number", "In its unit"), h("th.number", "In deviations"));
  const when = isLive ? "now" : "at the end";
  return h(
    "section.card",
    cardHead("Smallest change seen"),
    h("p.caption", `The least lasting shift that would alert ${when}. Deviations are the baseline's.`),
    h("div.scroller.tall", h("table.sensitivity", h("thead", head), h("tbody", order.map(row)))),
  );
}
