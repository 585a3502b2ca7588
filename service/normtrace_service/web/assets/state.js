// All that the page knows. Controls change it through these functions, and views only read it.

import { fromText, isPasted } from "./sources.js";
import { Stage } from "./stage.js";

const TYPING_PAUSE = 500; // milliseconds

let listener = null;
let pause = null;
const stage = () => new Stage(() => listener(), () => !state.typing);

export const state = {
  // What the user has set
  key: "",
  source: null,
  reading: {}, // the options of the upload, spelled as in its URL
  ownDecimal: null, // a decimal mark chosen by hand, which outlasts a source
  divergences: ["kl", "hellinger", "chi_squared"],
  sense: "min",
  question: "lambda",
  target: "ess_fraction",
  ball: "radius",
  nearest: false,
  curlCurves: false,
  // The text of each number field. `lam` is null until the user sets it.
  typed: {
    lam: null, alpha: "1.5", radius: "0.1", confidence: "95%", sample_size: "", tail: "5%",
    ess_fraction: "0.5", effective_samples: "", distance: "0.1", risk: "", normalization: "",
  },
  typing: false,
  reveal: false, // whether to scroll to the next result

  // What follows from it
  suggested: null, // { dataset, lam }: the λ to start from
  reach: null, // { dataset, lambdas }: λ that the curves must cover, beyond their own span
  stages: { setup: stage(), access: stage(), dataset: stage(), curves: stage(), answer: stage(), weights: stage() },
};

export function subscribe(onChange) {
  listener = onChange;
}

export function update(changes = {}) {
  clearTimeout(pause);
  Object.assign(state, { typing: false }, changes);
  // What is half typed makes the results stale at once, but is not asked until the keys rest.
  if (state.typing) pause = setTimeout(update, TYPING_PAUSE);
  listener();
}

export function retry(changes) {
  for (const each of Object.values(state.stages)) each.forgetProblem();
  update(changes);
}

export const setTyped = (name, text, changes) =>
  update({ typed: { ...state.typed, [name]: text }, nearest: false, ...changes });

/** Null leaves the option out. An empty value is sent, and says to do without weights. */
export function setReading(option, value, changes) {
  const reading = { ...state.reading, [option]: value };
  if (value === null) delete reading[option];
  update({ reading, ...changes });
}

/** What was set for one source is not carried over to the next, where it could silently mislead. */
export function choose(source, changes) {
  const hadNone = !state.source || state.source.text === "";
  const reading = hadNone ? state.reading : { ...(state.ownDecimal && { decimal: state.ownDecimal }) };
  update({ source, reading, typed: { ...state.typed, lam: null }, ...changes });
}

/** The box is a new source if all of its text was replaced, and otherwise the same one corrected. */
export function useText(text, replaced, changes) {
  if (replaced || !isPasted(state.source)) choose(fromText(text), changes);
  // The edit may have mended or moved the lines that were left out.
  else if (text !== state.source.text) setReading("lines", null, { source: fromText(text), ...changes });
}

export const setLambda = (lam) => setTyped("lam", String(lam));
export const lambdaText = () => state.typed.lam ?? String(state.suggested?.lam ?? "");
