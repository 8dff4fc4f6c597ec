// Given states as a Markov chain: where each led during an incident, and for how long it stayed.

import { h } from "./dom.js";
import { UNKNOWN, counted, figure, percent, whole } from "./format.js";
import { cardHead } from "./parts.js";

// In standard errors. Fewer could well be chance.
const NOTABLE = 3;

export function chainCards({ states, during, baseline }) {
  const steps = during.reduce((total, counts) => total + sum(counts), 0);
  const hasOthers = [...during, ...baseline].some((counts) => counts.at(-1) > 0);
  const targets = hasOthers ? [...states, "others"] : states;
  const name = (state) => h("span.name", { title: state }, state);

  const routeCell = (from, to) => {
    const [now, usual] = [during, baseline].map((counts) => shareOf(counts[from][to], counts[from]));
    const cell = `td.number${isNotable(during[from], baseline[from], to) ? ".notable" : ""}`;
    return h(cell, h("strong", percent(now)), h("span.muted", percent(usual)));
  };
  const matrix = h(
    "table.chain.matrix",
    h(
      "thead",
      h(
        "tr",
        h("th", "From, to"),
        targets.map((state) => h("th.number", name(state))),
      ),
    ),
    h(
      "tbody",
      states.map((state, from) =>
        h(
          "tr",
          h("th", name(state)),
          targets.map((_, to) => routeCell(from, to)),
        ),
      ),
    ),
  );

  const visitRow = (state, at) =>
    h(
      "tr",
      h("th", name(state)),
      h("td.number.muted", whole(sum(during[at]) - during[at][at])),
      h(
        `td.number${isNotable(during[at], baseline[at], at) ? ".notable" : ""}`,
        h("strong", visitLength(during[at], at)),
      ),
      h("td.number.muted", visitLength(baseline[at], at)),
    );
  const headings = ["Visits", "Rows each", "Baseline"].map((text) => h("th.number", text));
  const visits = h(
    "table.chain.visits",
    h("thead", h("tr", h("th", "State"), headings)),
    h("tbody", states.map(visitRow)),
  );

  return [
    h(
      "section.card",
      cardHead("Transition matrix"),
      h(
        "p.caption",
        `Of ${counted(steps, "step")} in the incident, with the baseline's below. Marked where they differ.`,
      ),
      h("div.scroller.tall", { tabindex: 0, role: "group", "aria-label": "Transition matrix" }, matrix),
    ),
    h(
      "section.card",
      cardHead("Visit lengths"),
      h("p.caption", "The mean stay in each state."),
      h("div.scroller.tall", visits),
    ),
  ];
}

function sum(counts) {
  return counts.reduce((total, count) => total + count, 0);
}

function shareOf(count, counts) {
  return sum(counts) ? count / sum(counts) : null;
}

function visitLength(counts, state) {
  const exits = sum(counts) - counts[state];
  if (!sum(counts)) return UNKNOWN;
  return exits ? figure(sum(counts) / exits) : `over ${whole(sum(counts))}`;
}

/** The z-test of two proportions. */
function isNotable(now, usual, to) {
  const [n, m] = [sum(now), sum(usual)];
  if (!n || !m) return n > 0 && now[to] > 0;
  const pooled = (now[to] + usual[to]) / (n + m);
  return Math.abs(now[to] / n - usual[to] / m) > NOTABLE * Math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m));
}
