// p against q for each regime, with the baseline's as marks.

import { h } from "./dom.js";
import { percent, whole } from "./format.js";
import { cardHead } from "./parts.js";
import { regimeHue } from "./plot.js";

const MOST_REGIMES = 50;
const NOUNS = { given: "State", separated: "Regime", cells: "Cell" };

export function sharesCard({ regimes, regime_kind, p, q, baseline_p, baseline_q }, when) {
  const noun = NOUNS[regime_kind];
  const hasVolumes = [...q, ...baseline_q].some((share) => share != null);
  const weight = (label) => Math.max(p[label], q[label], baseline_p[label], baseline_q[label]);
  const labels = [...regimes.keys()];
  if (labels.length > MOST_REGIMES) labels.sort((a, b) => weight(b) - weight(a)).splice(MOST_REGIMES);
  const most = Math.max(...labels.map(weight)) || 1;

  const bar = (kind, share, usual) => [
    h("td.muted", kind),
    h(
      "td.wide",
      h(`span.share.${kind}`, { style: { "--at": (share / most).toFixed(3) } }),
      usual != null && h("span.usual", { style: { "--at": (usual / most).toFixed(3) } }),
    ),
    h("td.number", percent(share)),
    h("td.number.muted", percent(usual)),
  ];
  const group = (label) =>
    h(
      "tbody",
      { style: { "--hue": `var(--${regimeHue(label)})` } },
      h(
        "tr",
        h(
          "th",
          { scope: "rowgroup", rowspan: hasVolumes ? 2 : 1 },
          h("span.name", { title: regimes[label] }, regimes[label]),
        ),
        bar("p", p[label], baseline_p[label]),
      ),
      hasVolumes && h("tr", bar("q", q[label], baseline_q[label])),
    );
  const head = h("tr", h("th", { colspan: 3 }, noun), h("th.number", when), h("th.number", "Baseline"));
  return [
    cardHead(hasVolumes ? "p against q" : "Occupancy"),
    h(
      "p.caption",
      h("span", "p is the share of rows", hasVolumes ? ", q of volume." : "."),
      h("span.key.mark", "Baseline"),
      labels.length < regimes.length &&
        h("span", `The largest ${labels.length} of ${whole(regimes.length)}.`),
    ),
    h(
      "div.scroller",
      { tabindex: 0, role: "group", "aria-label": "Shares" },
      h("table.shares", h("thead", head), labels.map(group)),
    ),
  ];
}
