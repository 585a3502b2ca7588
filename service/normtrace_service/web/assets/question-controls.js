// The controls that pose the question: its kind, its numbers, the divergences and the sense.

import { swatch } from "./chart.js";
import { byId, html, on, setValue } from "./dom.js";
import { lambdaAt, typedNumber } from "./numbers.js";
import { log } from "./scales.js";
import { lambdaText, retry, setLambda, setTyped, state, update } from "./state.js";

const { dataset, curves } = state.stages;
const all = (selector) => [...document.querySelectorAll(selector)];

/** The fields of the target and of the ball hold a number for whichever kind is chosen. */
const fieldOf = ({ dataset: { typed } }) => ({ target: state.target, ball: state.ball })[typed] ?? typed;

export function buildDivergences({ divergences, styles }) {
  byId("divergences").append(
    ...divergences.map(({ name, generator }) => {
      const box = html("input", { type: "checkbox", value: name, "aria-label": name });
      return html("label", { class: "check", title: `f(x) = ${generator}` }, box, name, swatch(styles.get(name)));
    }),
  );
}

export function showQuestion() {
  const { question, ball, typed } = state;
  for (const tab of all("[name=question]")) tab.checked = tab.value === question;
  for (const part of all("[data-question]")) part.hidden = part.dataset.question !== question;
  for (const input of all("[data-typed]")) setValue(input, typed[fieldOf(input)] ?? lambdaText());
  for (const name of ["target", "ball", "sense"]) setValue(byId(name), state[name]);
  byId("draws").hidden = ball !== "confidence" || !dataset.value?.info.summary.weighted;

  // Tail risk is defined by kl, and neither it nor the bounds leave a choice of sense.
  const chosen = question === "tail" ? ["kl"] : state.divergences;
  for (const box of all("#divergences input")) box.checked = chosen.includes(box.value);
  byId("generators").disabled = question === "tail";
  byId("sense").closest("label").hidden = question === "tail" || question === "bounds";

  const slider = byId("slider");
  const lam = typedNumber(lambdaText());
  slider.disabled = !curves.value?.traced.length;
  if (!slider.disabled && lam > 0) slider.value = log(...curves.value.span).at(lam) * slider.max;
  slider.setAttribute("aria-valuetext", lambdaText());
}

export function wireQuestion() {
  on("tabs", "change", ({ target }) => update({ question: target.value, reach: null }));
  for (const name of ["target", "ball"]) on(name, "change", ({ target }) => update({ [name]: target.value, nearest: false }));
  // A file that was refused for its −∞ can be read once high losses are favoured.
  on("sense", "change", ({ target }) => retry({ sense: target.value }));
  on("slider", "input", ({ target }) => setLambda(lambdaAt(target.value / target.max, curves.value.span)));
  on("divergences", "change", () => update({ divergences: all("#divergences :checked").map(({ value }) => value) }));
  for (const input of all("[data-typed]")) {
    input.addEventListener("input", () => {
      const name = fieldOf(input);
      const divergences = [...new Set([...state.divergences, ...(name === "alpha" ? [name] : [])])];
      setTyped(name, input.value, { divergences, reach: null, typing: true });
    });
  }
  // Enter asks at once, without the pause after typing.
  document.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.type === "text" && update());
}
