// Errors, with a button for each remedy. Refusals of a question stand under it, and the rest above all.

import { Problem } from "./api.js";
import { byId, html, whenChanged } from "./dom.js";
import { optionLabel, settingLabel } from "./options.js";
import { isPasted, isPlainNumbers } from "./sources.js";
import { retry, setReading, state, update } from "./state.js";

const { setup, dataset, curves, answer, weights } = state.stages;
const NEAREST = /[;,:]? *(or )?unreachable="nearest" gives the nearest solution instead/;

export const keyMessage = () => (state.key ? "That key was refused." : "This service needs an API key.");

export function showProblems() {
  // A reading's problem stays while its text is being corrected, so that its buttons hold still.
  const failure = setup.lastProblem ?? dataset.lastProblem ?? curves.problem ?? answer.problem ?? weights.problem;
  showFailure(failure);
  byId("problem").classList.toggle("stale", failure === dataset.lastProblem && !dataset.problem);
  showRefusals(...[answer, curves, weights].map((stage) => (stage.fresh ? stage.value.refusals : null)));
}

function fill(box, messages, remedies) {
  const buttons = remedies.map(([label, apply]) => {
    const button = html("button", { type: "button" }, label);
    button.addEventListener("click", apply);
    return button;
  });
  box.hidden = !messages.length;
  box.replaceChildren(...messages.map((text) => html("p", {}, text)), html("div", { class: "buttons" }, ...buttons));
}

const showFailure = whenChanged((failure) => {
  const box = byId("problem");
  if (!failure) return fill(box, [], []);
  if (!(failure instanceof Problem)) reportError(failure);
  const isTyping = document.activeElement === byId("paste");
  if (failure.code === "unauthorized") {
    fill(box, [`${keyMessage()} Enter ${state.key ? "another" : "it"} under “API key”.`], []);
    byId("key-details").open = true;
    if (!isTyping) byId("key").focus();
    return;
  }
  if (failure.outage || !failure.choices) fill(box, [capitalised(failure.message)], [["Try again", () => retry()]]);
  else fill(box, [capitalised(aboutSource(failure.message))], choicesOf(failure));
  if (!isTyping) box.scrollIntoView({ block: "nearest" });
});

const withSense = (text) => text.replace(/sense="(min|max)"/, (_, sense) => `“Favour ${sense === "min" ? "low" : "high"} losses”`);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

/** The reader speaks of a file, its rows and its options. Here are a box, its numbers and controls. */
function aboutSource(message) {
  const names = setup.value?.options.map(({ name }) => name) ?? [];
  const worded = withSense(message)
    .replace(/^(\w+ \d+) \(index \d+\)/, "$1")
    .replace(/`(\w+)`/g, (whole, name) => (names.includes(name) ? `“${optionLabel(name)}”` : whole));
  if (!isPasted(state.source)) return worded;
  return worded
    .replace(/^the file/, "the text")
    .replace(/^row (\d+)(.*)leave such rows out.*$/s, "item $1$2leave it out");
}

function choicesOf({ choices, code, message }) {
  const columns = choices.filter(({ option, value }) => option.endsWith("column") && value);
  if (columns.length) byId("columns").replaceChildren(...columns.map(({ value }) => html("option", { value })));
  if (!choices.length && message.includes("`")) byId("reading-details").open = true;
  // Lines of numbers may be a table or a wrapped list, which the reader does not always offer.
  const offered = choices.some(({ option }) => option === "format");
  const asList = isPlainNumbers(state.source) && choices.length && !offered && code !== "ambiguous_number";
  return [...choices, ...(asList ? [{ option: "format", value: "list" }] : [])].map(({ option, value }) => [
    settingLabel(option, value),
    // Once the text is corrected, the remedy could leave out a line that is now right.
    () => (dataset.problem ? setReading(option, value, { reveal: true }) : update({ reveal: true })),
  ]);
}

const showRefusals = whenChanged((...lists) => {
  const all = lists.flatMap((list) => list ?? []);
  // A divergence that has no solution is refused by every route. Say so once.
  const refusals = all.filter(({ subject }, i) => !subject || all.findIndex((other) => other.subject === subject) === i);
  const messages = [...Map.groupBy(refusals, ({ message }) => message)].map(([message, same]) => {
    const subjects = same.map(({ subject }) => subject).join(", ");
    const placed = message.replace(/(?<=at )index (\d+)/, (_, index) => dataset.value.placeOf(Number(index)));
    return subjects ? `${subjects}: ${withSense(placed).replace(NEAREST, "")}` : message;
  });
  const mayFallShort = refusals.some(({ message }) => NEAREST.test(message));
  fill(byId("refusals"), messages, mayFallShort ? [["Show the nearest", () => update({ nearest: true })]] : []);
});
