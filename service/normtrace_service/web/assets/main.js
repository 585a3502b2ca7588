// The page's flow: a source is uploaded, its curves are traced, and one λ on them is shown.

import { Dataset, getJson, setKey } from "./api.js";
import { swatch } from "./chart.js";
import { CurvesView } from "./curves.js";
import { byId, digitsFor, html, readable } from "./dom.js";
import { curlScript, curvesCsv, download } from "./exports.js";
import { clearProblems, showProblem } from "./problems.js";
import { fromExample, fromFile, fromText } from "./sources.js";
import { drawWeights, fetchWeights } from "./weights.js";

const FIRST_CHOICE = ["kl", "hellinger", "chi_squared"];

const [figure, { divergences }] = await Promise.all([getJson("assets/figure.json"), getJson("v1/divergences")]);
const styles = new Map(divergences.map(({ name }, i) => [name, figure.styles[i % figure.styles.length]]));
const [reading, problem, slider] = ["reading", "problem", "lambda"].map(byId);
const view = new CurvesView(figure, moveTo);

let source = null;
let dataset = null;
let shown = null; // { dataset, curves, weights }: what is on the screen
let latestRun = 0; // the reply to an earlier run is dropped

// From a source to curves

function choose(newSource) {
  source = newSource;
  // Negating is about the user's field and outlasts a file. The other options do not.
  const negate = reading.negate.checked;
  reading.reset();
  reading.negate.checked = negate;
  byId("columns").replaceChildren();
  reread();
}

function reread() {
  dataset = null;
  refresh();
}

async function refresh() {
  if (!source) return;
  const run = ++latestRun;
  clearProblems("data-problem", "curve-problem", "weights-problem");
  try {
    if (!dataset) {
      setBusy("Reading…");
      const options = Object.fromEntries([...new FormData(reading)].filter(([, value]) => value));
      if (problem.sense.value === "max") options.sense = "max"; // so that −∞ is taken for a mask
      const uploaded = await Dataset.upload(source, options);
      if (run !== latestRun) return;
      dataset = uploaded;
    }
    setBusy("Tracing…");
    const { curves, failures } = await traceChosen(dataset);
    if (run !== latestRun) return;
    show(curves.length ? { dataset, curves } : null);
    if (failures.length) report("curve-problem", failures[0]);
  } catch (error) {
    if (run !== latestRun) return;
    show(null);
    report(dataset ? "curve-problem" : "data-problem", error);
  }
  setBusy("");
}

/** Over one range of λ that covers each one's own. A divergence that fails leaves the others. */
async function traceChosen(data) {
  const names = new FormData(problem).getAll("divergence");
  if (!names.length) throw new Error("Pick at least one divergence.");
  const failures = [];
  const askAll = async (curves, range) => {
    const ask = async (curve) => {
      const question = { ...curve.question, range };
      try {
        return [{ ...curve, question, reply: await data.ask("v1/curve", question) }];
      } catch (error) {
        failures.push(Object.assign(error, { message: `${curve.label}: ${error.message}` }));
        return [];
      }
    };
    return (await Promise.all(curves.map(ask))).flat();
  };
  const probes = await askAll(names.map(describe), { num: 2 });
  const ends = probes.flatMap(({ reply }) => reply.lambdas);
  const range = { start: Math.min(...ends), stop: Math.max(...ends), num: figure.points };
  return { curves: await askAll(probes, range), failures };
}

function describe(name) {
  const question = { divergence: name, sense: problem.sense.value };
  if (name === "alpha") question.alpha = problem.alpha.valueAsNumber;
  const label = name === "alpha" ? `alpha = ${problem.alpha.value}` : name;
  return { question, label, style: styles.get(name) };
}

function setBusy(text) {
  byId("status").textContent = text;
  byId("main").setAttribute("aria-busy", text !== "");
}

function report(place, error) {
  if (error.code === "unauthorized") {
    showProblem("data-problem", new Error("This service needs a valid API key: enter it below."));
    byId("key-details").open = true;
    byId("key").focus();
    return;
  }
  const columns = error.columns ?? [];
  if (columns.length) byId("columns").replaceChildren(...columns.map((value) => html("option", { value })));
  showProblem(place, error, remedies(error, columns));
}

function remedies({ message, passing }, columns) {
  const set = (control, property, value) => () => {
    control[property] = value;
    byId("reading-details").open = true;
    control.focus();
    reread();
  };
  if (columns.length) {
    const control = message.includes("set `weight_column`") ? reading.weight_column : reading.column;
    return columns.slice(0, 24).map((name) => [name, set(control, "value", name)]);
  }
  if (message.includes("`decimal`")) {
    return ["point", "comma"].map((mark) => [`Decimal ${mark}`, set(reading.decimal, "value", mark)]);
  }
  if (message.includes("`drop_missing`")) return [["Drop missing rows", set(reading.drop_missing, "checked", true)]];
  return passing ? [["Try again", refresh]] : [];
}

// Showing them

function show(result) {
  const previous = shown;
  shown = result;
  byId("results").hidden = !result;
  byId("welcome").hidden = Boolean(result);
  if (!result) return;

  const { source: { name }, info } = result.dataset;
  byId("source-name").textContent = info.column ? `${name}, column ${info.column}` : name;
  byId("summary").textContent = summarise(info);
  byId("curl").textContent = curlScript(result.dataset, result.curves);
  view.draw(result.curves);

  // Stay at the same λ for the same losses. Otherwise start where half the samples count.
  const { lambdas, ess_fraction: ess } = result.curves[0].reply;
  const isNew = previous?.dataset !== result.dataset;
  const kept = isNew ? null : previous.curves[0].reply.lambdas[slider.valueAsNumber];
  const misses = isNew ? ess.map((e) => Math.abs(e - 0.5)) : lambdas.map((lam) => Math.abs(Math.log(lam / kept)));
  moveTo(misses.indexOf(Math.min(...misses)));
  if (isNew) byId("source-name").scrollIntoView({ block: "nearest" });
}

function summarise({ size, dropped, summary: { minimum, maximum, mean, masked, weighted } }) {
  const number = (value) => readable(value, digitsFor(minimum, maximum));
  const count = (value) => value.toLocaleString("en");
  return [
    `${count(size)} ${weighted ? "weighted " : ""}losses from ${number(minimum)} to ${number(maximum)}`,
    `mean ${number(mean)}`,
    masked && `${count(masked)} masked`,
    dropped && `${count(dropped)} left out`,
  ].filter(Boolean).join(", ");
}

function moveTo(index) {
  slider.value = index;
  const text = readable(shown.curves[0].reply.lambdas[index]);
  byId("lambda-value").textContent = text;
  slider.setAttribute("aria-valuetext", text);
  view.showPoint(index);
  followWithWeights();
}

let fetchingWeights = false;

/** One round of requests at a time, however fast λ moves, and the last is for where it stopped. */
async function followWithWeights() {
  if (fetchingWeights) return;
  fetchingWeights = true;
  const [result, index] = [shown, slider.valueAsNumber];
  try {
    result.weights = await fetchWeights(result.dataset, result.curves, index);
    if (result === shown) drawWeights(result.weights);
    clearProblems("weights-problem");
  } catch (error) {
    result.weights = null;
    for (const id of ["density", "shares"]) byId(id).replaceChildren();
    if (result === shown) report("weights-problem", error);
  }
  fetchingWeights = false;
  if (shown && (shown !== result || slider.valueAsNumber !== index)) followWithWeights();
}

// The controls

async function copyCurl() {
  try {
    await navigator.clipboard.writeText(byId("curl").textContent);
    byId("status").textContent = "Copied";
    setTimeout(() => byId("status").textContent === "Copied" && setBusy(""), 1500);
  } catch {
    // Browsers allow the clipboard only on HTTPS and localhost: select it for copying by hand.
    byId("curl-details").open = true;
    byId("curl").focus();
    getSelection().selectAllChildren(byId("curl"));
  }
}

const on = (id, event, handler) => byId(id).addEventListener(event, handler);
const usePaste = () => choose(fromText(byId("paste").value));

on("file", "change", ({ target }) => {
  if (target.files.length) choose(fromFile(target.files[0]));
  target.value = ""; // so that the same file can be chosen again once it is corrected
});
on("use-paste", "click", usePaste);
on("paste", "paste", () => setTimeout(usePaste));
on("example", "click", () => {
  reading.negate.checked = false;
  fromExample().then(choose, (error) => report("data-problem", error));
});
on("key", "change", ({ target }) => {
  setKey(target.value);
  refresh();
});
on("reading", "change", reread);
on("problem", "change", ({ target }) => {
  if (target === problem.alpha) problem.querySelector("[value=alpha]").checked = true;
  refresh();
});
document.addEventListener("submit", (event) => event.preventDefault());
on("lambda", "input", () => moveTo(slider.valueAsNumber));
on("download", "click", () => download("normtrace-curves.csv", curvesCsv(shown.dataset, shown.curves)));
on("copy", "click", copyCurl);

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(fromFile(event.dataTransfer.files[0]));
  });
}

new ResizeObserver(() => {
  if (!shown) return;
  view.draw(shown.curves);
  view.showPoint(slider.valueAsNumber);
  if (shown.weights) drawWeights(shown.weights);
}).observe(byId("panels"));

slider.max = figure.points - 1;
byId("divergences").append(
  ...divergences.map(({ name, generator }) => {
    const box = html("input", { type: "checkbox", name: "divergence", value: name, "aria-label": name });
    box.checked = FIRST_CHOICE.includes(name);
    return html("label", { class: "check" }, box, name, swatch(styles.get(name)), html("small", {}, generator));
  }),
);
