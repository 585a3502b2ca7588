// The four questions. A line is one divergence and one sense, and a mark is a point on a line.

import { Problem, askEach } from "./api.js";
import { typedNumber } from "./numbers.js";

const positive = (number) => number > 0;
const share = (number) => number > 0 && number < 1;
const any = Number.isFinite;

/** For each number field: its name in a message, its test, and what it takes. */
const FIELDS = {
  lam: ["λ", positive, "a number above 0, such as 0.5 or 1e-3"],
  ess_fraction: ["the effective share", any, "a number such as 0.5 or 50%"],
  effective_samples: ["the effective number of samples", any, "a number such as 100"],
  distance: ["the distance", any, "a number such as 0.1"],
  risk: ["the risk", any, "a number such as 0.5"],
  normalization: ["N", any, "a number such as −1"],
  radius: ["the radius", positive, "a number above 0, such as 0.1"],
  confidence: ["the confidence", share, "a level between 0 and 1, such as 0.95 or 95%"],
  sample_size: ["the number of draws", positive, "a number such as 1000, or nothing"],
  tail: ["the tail", share, "a share between 0 and 1, such as 0.05 or 5%"],
  alpha: ["α", any, "a number such as 1.5"],
};

/** The fields that the present question reads, by their names in the API. */
export function valuesFor({ question, target, ball, typed, divergences, nearest }, weighted) {
  const names = [{ lambda: "lam", target, bounds: ball, tail: "tail" }[question]];
  if (names[0] === "confidence" && weighted && typed.sample_size.trim()) names.push("sample_size");
  if (question !== "tail" && divergences.includes("alpha")) names.push("alpha");
  return { texts: Object.fromEntries(names.map((name) => [name, typed[name]])), nearest };
}

export function linesFor({ question, divergences, sense, typed }, styles) {
  const senses = { bounds: ["min", "max"], tail: ["max"] }[question] ?? [sense];
  const alpha = typedNumber(typed.alpha);
  const names = question === "tail" ? ["kl"] : divergences.filter((name) => name !== "alpha" || any(alpha));
  return names.flatMap((name) =>
    senses.map((each) => ({
      label: name === "alpha" ? `alpha = ${alpha}` : name,
      problem: { divergence: name, ...(name === "alpha" && { alpha }), sense: each },
      style: { ...styles.get(name), thin: senses.length > 1 && each === "min" },
    })),
  );
}

/**
 * The answer's `requests`, its `rows` for the table, its `marks`, the `levels` to rule across the
 * panels, and the `refusals` of any lines that have no answer.
 */
export async function answerTo(question, { texts, nearest }, dataset, lines, signal) {
  const numbers = Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, typedNumber(text)]));
  const mistakes = Object.keys(texts)
    .filter((name) => !FIELDS[name][1](numbers[name]))
    .map((name) => new Problem({ detail: mistake(name, texts[name]) }));
  if (!lines.length && !mistakes.length) mistakes.push(new Problem({ detail: "Tick at least one divergence." }));

  const { alpha, ...fields } = numbers;
  if (nearest && question === "target") fields.unreachable = "nearest";
  // A bounds request answers for both senses at once.
  const subjects = mistakes.length ? [] : lines.filter(({ style }) => !style.thin);
  const { results, refusals } = await askEach(subjects, async (line) => {
    const requests = [];
    const ask = (path, given) => {
      requests.push({ path, fields: given });
      return dataset.ask(requests.at(-1), signal);
    };
    return { ...line, requests, ...(await QUESTIONS[question](line, fields, ask, lines)) };
  });
  return {
    question,
    dataset,
    lines,
    rows: results,
    requests: results.flatMap((row) => row.requests),
    marks: results.flatMap((row) => row.marks),
    levels: results[0]?.levels ?? [],
    refusals: [...mistakes, ...refusals],
  };
}

function mistake(name, text) {
  const [subject, , takes] = FIELDS[name];
  const comma = text.includes(",") ? " Write it with a decimal point and no commas." : "";
  return `For ${subject}, type ${takes}.${comma}`;
}

/** `at` asks the other routes for the same point. A target pins it more finely than its λ does. */
const mark = (line, point, at, end) => ({ ...line, point, at: { ...line.problem, ...at }, end });
const onBall = (radius) => ({ distance: radius, unreachable: "nearest" });

const QUESTIONS = {
  async lambda(line, { lam }, ask) {
    const reply = await ask("v1/curve", { ...line.problem, lambdas: [lam] });
    const point = Object.fromEntries(Object.entries(reply).map(([name, all]) => [name, Array.isArray(all) ? all[0] : all]));
    return { marks: [mark(line, { ...point, lam }, { lam })] };
  },

  async target(line, fields, ask) {
    const point = await ask("v1/calibrate", { ...line.problem, ...fields });
    const [[field, value]] = Object.entries(fields);
    return { marks: [mark(line, point, fields)], levels: [{ field, value, label: "target" }] };
  },

  async bounds(line, fields, ask, lines) {
    const { sense, ...generator } = line.problem;
    const { radius, lower, upper } = await ask("v1/bounds", { ...generator, ...fields });
    const mirror = lines.find(({ label }) => label === line.label);
    return {
      radius,
      marks: [mark(mirror, lower, onBall(radius), "lower"), mark(line, upper, onBall(radius), "upper")],
      // A level of confidence gives each divergence a radius of its own.
      levels: fields.radius ? [{ field: "distance", value: radius, label: "radius" }] : [],
    };
  },

  // The entropic value at risk is the upper bound over a KL ball, which places it on the curve.
  async tail(line, fields, ask) {
    const [{ results: [measures] }, { radius, upper }] = await Promise.all([ask("v1/tail-risk", fields), ask("v1/bounds", fields)]);
    const named = { VaR: measures.var, CVaR: measures.cvar, EVaR: measures.evar };
    return {
      measures,
      marks: [mark(line, upper, onBall(radius), "upper")],
      levels: Object.entries(named).map(([label, value]) => ({ field: "risk", value, label })),
    };
  },
};
