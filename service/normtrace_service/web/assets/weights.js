// The weights at the marked points: against the loss, and sample by sample.

import { askEach } from "./api.js";
import { Chart } from "./chart.js";
import { byId, html, svg } from "./dom.js";
import { count, extent, percent } from "./numbers.js";
import * as scales from "./scales.js";

const HEAVIEST = 40;
const GRID_POINTS = 300;
const LEAST_DENSITY = 0.01;

/** How far from the favoured end the weight lasts. At a small λ that is a sliver of the range. */
function widthOf({ risk, lam }, best, { minimum, maximum, mean }) {
  return Math.min(maximum - minimum, 4 * Math.abs(mean - best), Math.max(5 * Math.abs(risk - best), 20 * lam));
}

/** The losses at which to draw the marks' densities, and where each goes on the axis. */
function lossAxis(marks, summary) {
  const { minimum, maximum } = summary;
  const steps = Array.from({ length: GRID_POINTS }, (_, i) => i / (GRID_POINTS - 1));
  const senses = new Set(marks.map(({ problem }) => problem.sense));
  const [best, direction] = senses.has("max") ? [maximum, -1] : [minimum, 1];
  const [narrow, wide] =
    senses.size === 1 ? extent(marks.map(({ point }) => widthOf(point, best, summary))) : [Infinity, maximum - minimum];
  const lossAt = (offset) => Math.min(maximum, Math.max(minimum, best + direction * offset));

  const start = narrow / 1000;
  if (wide < 3 * narrow || lossAt(start) === best) {
    const losses = steps.map((step) => lossAt(wide * step ** 2)); // densest where the peak is
    return { losses, places: losses, scale: scales.linear, label: "loss" };
  }
  // On a linear axis, the narrow peaks would be a line beside the wide one.
  const places = steps.map((step) => start * (wide / start) ** step);
  const label = direction > 0 ? "loss above the least" : "loss below the greatest";
  return { losses: places.map(lossAt), places, scale: scales.log, label };
}

export async function fetchWeights(dataset, marks, signal) {
  // A saturated point is a mass on the extreme loss, and has no density to draw.
  const smooth = marks.filter(({ point }) => !point.saturated);
  const axis = lossAxis(smooth, dataset.info.summary);
  const ask = (path, mark, fields) => dataset.ask({ path, fields: { ...mark.at, ...fields } }, signal);
  const [heaviest, densities] = await Promise.all([
    askEach(marks, async (mark) => ({ ...mark, top: await ask("v1/posterior", mark, { top_k: HEAVIEST }) })),
    askEach(smooth, async (mark) => ({ ...mark, ...(await ask("v1/density", mark, { new_losses: axis.losses })) })),
  ]);
  const refusals = [...heaviest.refusals, ...densities.refusals];
  return { dataset, axis, heaviest: heaviest.results, densities: densities.results, refusals };
}

export function drawWeights(weights) {
  byId("density").replaceChildren();
  byId("shares").replaceChildren(...(weights?.heaviest ?? []).map((each) => holders(each, weights.dataset)));
  if (!weights?.densities.length) return;

  const { axis, densities } = weights;
  const peak = Math.max(10, ...densities.map(({ density }) => Math.max(...density)));
  const chart = new Chart(byId("density"), {
    x: axis.scale(...extent(axis.places)),
    y: scales.log(LEAST_DENSITY, 10 ** Math.ceil(Math.log10(peak))),
    xLabel: axis.label,
    description: "Each loss's weight as a multiple of its reference weight",
  });
  chart.overlay.append(chart.horizontal(1, { class: "rule" }));
  for (const { density, style } of densities) chart.addCurve(axis.places, density, style);
}

/** The bars are scaled to the heaviest sample, which in a million may hold a millionth. */
function holders({ label, style, end, top: { indices, losses, probabilities } }, dataset) {
  const held = probabilities.filter((probability) => probability > 0);
  const describe = (rank) =>
    `${dataset.placeOf(indices[rank])} (loss ${dataset.formatLoss(losses[rank])}) holds ${percent(held[rank])}`;
  const bars = held.map((probability, rank) => {
    const height = Math.max(0.04, probability / held[0]);
    const bar = { x: rank, y: 1 - height, width: 0.8, height, fill: style.colour };
    return svg("rect", bar, svg("title", {}, describe(rank)));
  });
  const chart = svg("svg", { viewBox: `0 0 ${HEAVIEST} 1`, preserveAspectRatio: "none", "aria-hidden": true }, ...bars);
  const total = held.reduce((sum, probability) => sum + probability);
  const together = held.length > 1 ? `top ${count(held.length)}: ${percent(total)}` : "";
  const name = html("strong", {}, label, { lower: " ▼", upper: " ▲" }[end] ?? "");
  return html("div", {}, name, chart, html("span", { class: "first" }, describe(0)), html("span", { class: "total" }, together));
}
