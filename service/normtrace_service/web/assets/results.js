// The results. Each part is dimmed unless its stage answers what the controls now ask.

import { drawAnswer } from "./answer.js";
import { CurvesView } from "./curves.js";
import { byId, html, whenChanged } from "./dom.js";
import { count, typedNumber } from "./numbers.js";
import { settingLabel } from "./options.js";
import { lambdaText, setLambda, state } from "./state.js";
import { drawWeights } from "./weights.js";

const { setup, dataset, curves, answer, weights } = state.stages;
let view = null;

export function buildResults(figure) {
  const pick = (lam) => state.question === "lambda" && curves.fresh && setLambda(lam);
  // The slider takes the focus, so that the arrow keys go on from where the drag ended.
  view = new CurvesView(figure, pick, () => byId("slider").focus({ preventScroll: true }));
}

export function showResults() {
  // What the service could not read has no results. In an outage the last ones stay, dimmed.
  const refused = dataset.lastProblem && !dataset.lastProblem.outage;
  const shown = Boolean(dataset.value) && !refused;
  byId("results").hidden = !shown;
  byId("welcome").hidden = shown || Boolean(dataset.lastProblem);

  const stages = Object.values(state.stages);
  byId("main").setAttribute("aria-busy", state.typing || stages.some(({ busy }) => busy));
  byId("status").textContent = dataset.busy ? "Reading…" : curves.busy ? "Tracing…" : answer.busy ? "Solving…" : "";
  if (!shown) return;

  for (const part of document.querySelectorAll("[data-stage]")) {
    part.classList.toggle("stale", !state.stages[part.dataset.stage].fresh);
  }
  byId("panels").classList.toggle("draggable", state.question === "lambda");
  const width = byId("charts").clientWidth;
  drawHeading(dataset.value);
  drawTable(answer.value);
  drawAllWeights(weights.value, width);
  // The last marks stay, dimmed, while λ moves. On other curves they would mean nothing.
  const marked = isOn(answer.value, curves.value) ? answer.value : { marks: [], levels: [] };
  drawCurves(curves.value, marked.levels.length ? marked.levels : undefined, width);
  view.showAnswer(marked, state.question === "lambda" ? typedNumber(lambdaText()) : NaN);
  byId("panels").classList.toggle("stale-marks", !answer.fresh);

  if (state.reveal && answer.fresh) {
    state.reveal = false;
    const { top } = byId("results").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 3) byId("results").scrollIntoView();
  }
}

const isOn = (a, b) => a && a.dataset === b?.dataset && JSON.stringify(a.lines) === JSON.stringify(b.lines);
const drawTable = whenChanged((value) => drawAnswer(value, setup.value.figure));
const drawCurves = whenChanged((value, levels = []) => view.draw(value, levels));
const drawAllWeights = whenChanged(drawWeights);

const drawHeading = whenChanged((data) => {
  const { column, weight_column: weightColumn, size, dropped, summary, id } = data.info;
  const { minimum, maximum, mean, masked, weighted } = summary;
  byId("source-name").textContent = column ? `${data.source.name}, column ${column}` : data.source.name;
  const facts = [
    `${count(size)} ${weighted ? "weighted " : ""}losses from ${data.formatLoss(minimum)} to ${data.formatLoss(maximum)}`,
    `mean ${data.formatLoss(mean)}`,
    masked && `${count(masked)} masked`,
    dropped && `${count(dropped)} left out`,
  ];
  byId("summary").textContent = facts.filter(Boolean).join(", ");

  const settings = Object.entries(data.reading).filter(([option, value]) => !(option.endsWith("column") && value));
  if (weightColumn) settings.push([id.endsWith("-log") ? "log_weight_column" : "weight_column", weightColumn]);
  byId("settings").replaceChildren(...settings.map((setting) => html("span", {}, settingLabel(...setting))));
});
