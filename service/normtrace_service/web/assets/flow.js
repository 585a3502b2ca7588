// From the state to the results: a source is read, its curves are traced, the question is answered,
// and the answer's weights are fetched. A stage runs when its inputs change, and is stale until then.

import { requestJson } from "./api.js";
import { Dataset } from "./dataset.js";
import { answerTo, linesFor, valuesFor } from "./questions.js";
import { lambdaText, state } from "./state.js";
import { startingLambda, trace } from "./tracing.js";
import { fetchWeights } from "./weights.js";

const { setup, access, dataset, curves, answer, weights } = state.stages;

export function advance() {
  const { key, source, reading, sense } = state;
  setup.follow(null, null, loadSetup);
  access.follow(key, null, key && ((signal) => requestJson("v1/datasets?limit=1", { key, signal })));

  const origin = [source?.serial, reading, key];
  const upload = (signal) => Dataset.upload(source, reading, sense, key, signal);
  dataset.follow(origin, null, setup.fresh && source && upload);
  const data = dataset.fresh && dataset.value;

  const lines = setup.fresh ? linesFor(state, setup.value.styles) : [];
  const subject = [origin, lines];
  followCurves(subject, data, lines);
  if (curves.fresh && state.suggested?.dataset !== data) {
    state.suggested = { dataset: data, lam: startingLambda(curves.value) };
  }

  const { question } = state;
  const values = valuesFor({ ...state, typed: { ...state.typed, lam: lambdaText() } }, data?.info?.summary.weighted);
  const hasLambda = question !== "lambda" || state.typed.lam !== null || state.suggested?.dataset === data;
  const ask = (signal) => answerTo(question, values, data, lines, signal);
  answer.follow(subject, [question, values], data && hasLambda && ask);
  const { marks } = answer.value ?? {};
  weights.follow(subject, [question, values], answer.fresh && ((signal) => fetchWeights(data, marks, signal)));

  if (answer.fresh && curves.fresh && extendReach(data, marks)) followCurves(subject, data, lines);
}

async function loadSetup() {
  const paths = ["assets/figure.json", "assets/reading.json", "v1/divergences"];
  const [figure, options, { divergences }] = await Promise.all(paths.map((path) => requestJson(path)));
  const styles = new Map(divergences.map(({ name }, i) => [name, figure.styles[i % figure.styles.length]]));
  return { figure, options, divergences, styles };
}

const reachFor = (data) => (state.reach?.dataset === data ? state.reach.lambdas : []);

function followCurves(subject, data, lines) {
  const reach = reachFor(data);
  const compute = (signal) => trace(data, lines, reach, setup.value.figure.points, signal);
  curves.follow(subject, reach, data && compute);
}

/** An answer beyond the curves' ends extends them. They do not shrink back under a moving pointer. */
function extendReach(data, marks) {
  const { span, traced } = curves.value;
  const reach = reachFor(data);
  const isBeyond = (lam) => lam > 0 && (lam < span[0] || lam > span[1]) && !reach.includes(lam);
  const beyond = traced.length ? marks.map(({ point }) => point.lam).filter(isBeyond) : [];
  if (beyond.length) state.reach = { dataset: data, lambdas: [...reach, ...beyond] };
  return beyond.length > 0;
}
