// The weights at one λ: against the loss, and sample by sample.

import { Chart } from "./chart.js";
import { byId, html, readable, svg } from "./dom.js";
import * as scales from "./scales.js";

const HEAVIEST = 100;
const GRID_POINTS = 160;
const FAR_SIDE = 4;

/** From the favoured end. A long tail is cut, or it would squeeze all that happens into a corner. */
function lossGrid({ minimum, maximum, mean }, sense) {
  const [low, high] =
    sense === "min"
      ? [minimum, Math.min(maximum, minimum + FAR_SIDE * (mean - minimum))]
      : [Math.max(minimum, maximum - FAR_SIDE * (maximum - mean)), maximum];
  return Array.from({ length: GRID_POINTS }, (_, i) => Math.min(high, low + ((high - low) * i) / (GRID_POINTS - 1)));
}

export async function fetchWeights(dataset, curves, index) {
  const losses = lossGrid(dataset.info.summary, curves[0].reply.sense);
  const ask = async ({ question: { range, ...problem }, reply, label, style }) => {
    const at = { ...problem, lam: reply.lambdas[index] };
    const [heaviest, { density }] = await Promise.all([
      dataset.ask("v1/posterior", { ...at, top_k: HEAVIEST }),
      dataset.ask("v1/density", { ...at, new_losses: losses }),
    ]);
    return { label, style, density, indices: heaviest.indices, probabilities: heaviest.probabilities };
  };
  return { losses, series: await Promise.all(curves.map(ask)) };
}

export function drawWeights({ losses, series }) {
  const chart = new Chart(byId("density"), {
    x: scales.linear(losses[0], losses.at(-1)),
    y: scales.log(0.01, 100),
    xLabel: "loss",
    description: "Each loss's weight as a multiple of its reference weight",
  });
  chart.overlay.append(chart.horizontal(1, { class: "rule" }));
  for (const { density, style } of series) chart.addCurve(losses, density, style);
  byId("shares").replaceChildren(...series.map(strip));
}

const percent = (share) => `${readable(100 * share, 3)}%`;

function strip({ label, style, indices, probabilities }) {
  let total = 0;
  const blocks = probabilities.map((width, rank) => {
    const attributes = { x: total, width, height: 1, fill: style.colour, "fill-opacity": rank % 2 ? 0.6 : 1 };
    total += width;
    return svg("rect", attributes, svg("title", {}, `index ${indices[rank]}: ${percent(width)}`));
  });
  const rest = probabilities.length === HEAVIEST ? `, the top ${HEAVIEST} hold ${percent(total)}` : "";
  const note = html("span", { class: "note" }, `index ${indices[0]} holds ${percent(probabilities[0])}${rest}`);
  const bar = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true }, ...blocks);
  return html("div", {}, html("p", {}, label, note), bar);
}
