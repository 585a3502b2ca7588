// The answer, as a table.

import { swatch } from "./chart.js";
import { isFew } from "./curves.js";
import { byId, html } from "./dom.js";
import { count, percent, readable } from "./numbers.js";

const DIGITS = 6;

/** Every digit, so that this λ gives the same figures when sent to the API. The later ones are faint. */
function exactLambda({ lam }) {
  const text = lam === 0 || (lam >= 1e-3 && lam < 1e4) ? String(lam) : lam.toExponential();
  const [, first, rest, exponent] = /^([0.]*(?:\d\.?){1,4})(\d*)(.*)$/.exec(text);
  return html("span", {}, first, html("span", { class: "faint" }, rest), exponent);
}

const threshold = ({ lambda_star: lam }) => (lam === null ? "∞" : readable(lam));

/** Each question's headings, and a cell for each from a row's points and the row itself. */
function columnsFor({ question, dataset }) {
  const loss = (value) => dataset.formatLoss(value, DIGITS);
  const figures = [
    ["Normalization N", ([point]) => loss(point.normalization)],
    ["Risk", ([point]) => loss(point.risk)],
    ["Distance", ([point]) => readable(point.distance, DIGITS)],
    ["Effective share", ([point]) => readable(point.ess_fraction, 4)],
    ["Effective samples", ([point]) => count(point.effective_samples)],
  ];
  const strong = (value) => html("strong", {}, loss(value));
  return {
    lambda: [["λ", ([point]) => String(point.lam)], ...figures, ["λ*", ([point]) => threshold(point)]],
    target: [["λ", ([point]) => html("strong", {}, exactLambda(point))], ...figures],
    bounds: [
      ["▼ Lowest mean", ([lower]) => strong(lower.risk)],
      ["▲ Highest mean", ([, upper]) => strong(upper.risk)],
      ["Radius", (_, { radius }) => readable(radius)],
      ["λ of the lowest", ([lower]) => exactLambda(lower)],
      ["λ of the highest", ([, upper]) => exactLambda(upper)],
    ],
    tail: [
      ["Value at risk (VaR)", (_, { measures }) => strong(measures.var)],
      ["Mean of the tail (CVaR)", (_, { measures }) => strong(measures.cvar)],
      ["▲ Entropic (EVaR)", (_, { measures }) => strong(measures.evar)],
      ["λ of the EVaR", ([point]) => exactLambda(point)],
    ],
  }[question];
}

/** The same words as in the command's table. */
function remarks({ point, end }, figure, size) {
  const effective = readable(point.effective_samples, 2);
  const few = !point.saturated && isFew(point.effective_samples, size, figure);
  return [
    point.saturated ? "saturated" : !point.admissible && "sparse",
    few && `only ${effective} sample${effective === "1" ? "" : "s"}`,
    point.reached === false && "not reached",
  ]
    .filter(Boolean)
    .map((text) => ({ lower: "▼ ", upper: "▲ " })[end]?.concat(text) ?? text);
}

export function drawAnswer(answer, figure) {
  if (!answer?.rows.length) return byId("readout").replaceChildren();
  byId("readout").className = answer.question;
  const columns = columnsFor(answer);
  const rows = answer.rows.map((row) => {
    const points = row.marks.map(({ point }) => point);
    const name = row.measures ? `worst ${percent(row.measures.tail)}` : row.label;
    const notes = row.marks.flatMap((mark) => remarks(mark, figure, answer.dataset.info.size));
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, swatch(row.style), name),
      ...columns.map(([, cell]) => html("td", {}, cell(points, row))),
      html("td", { class: "note" }, notes.join(", ")),
    );
  });
  const headings = columns.map(([text]) => html("th", { scope: "col" }, text));
  byId("readout").replaceChildren(
    html("thead", {}, html("tr", {}, html("td"), ...headings, html("td"))),
    html("tbody", {}, ...rows),
  );
}
