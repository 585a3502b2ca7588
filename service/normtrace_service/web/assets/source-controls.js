// The card of the losses: a file, the box or the example, how to read them, and the key.

import { byId, html, on, setValue } from "./dom.js";
import { optionLabel, settingLabel } from "./options.js";
import { keyMessage } from "./problems.js";
import { fromExample, fromFile, isPasted } from "./sources.js";
import { choose, retry, setReading, state, update, useText } from "./state.js";

const controls = () => document.querySelectorAll("[data-option]");

/** A control for each of the reader's options that the markup does not place itself. */
export function buildReading(options) {
  const placed = [...controls()].map((control) => control.dataset.option);
  byId("reading").append(...options.filter(({ name }) => !placed.includes(name)).map(labelledControl));
}

function labelledControl({ name, help, choices, default: unset }) {
  const attributes = { "data-option": name };
  if (unset === false) {
    return html("label", { class: "check", title: help }, html("input", { ...attributes, type: "checkbox" }), optionLabel(name));
  }
  const word = (value) => (name === "header" ? settingLabel(name, value) : value);
  const control = choices.length
    ? html("select", attributes, html("option", { value: "" }, "automatic"), ...choices.map((value) => html("option", { value }, word(value))))
    : html("input", { ...attributes, autocomplete: "off", ...(name.endsWith("column") && { list: "columns" }) });
  return html("label", { class: "field", title: help }, optionLabel(name), control);
}

export function showSource() {
  for (const control of controls()) {
    const value = state.reading[control.dataset.option] ?? "";
    if (control.type === "checkbox") control.checked = value === "true";
    else setValue(control, value);
  }
  const { fresh, problem } = state.stages.access;
  const refused = problem?.code === "unauthorized";
  byId("key-status").textContent = fresh ? "That key was accepted." : refused ? keyMessage() : "";
  byId("key").setAttribute("aria-invalid", refused);
}

export function wireSource() {
  const box = byId("paste");
  let replacing = false;
  on("paste", "beforeinput", () => (replacing = box.selectionEnd - box.selectionStart === box.value.length));
  on("paste", "input", ({ inputType }) => {
    // Emptying the box does not take a file away.
    if (box.value || isPasted(state.source)) useText(box.value, replacing, { typing: inputType !== "insertFromPaste" });
  });
  on("use-paste", "click", () => {
    useText(box.value, false);
    retry({ reveal: true });
  });
  on("example", "click", () => choose(fromExample(), { reading: {}, ownDecimal: null, reveal: true }));

  const useFile = (file) => file && choose(fromFile(file), { reveal: true });
  on("file", "change", ({ target }) => {
    useFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again once it is corrected
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") useFile(event.dataTransfer.files[0]);
    });
  }

  on("source", "input", ({ target }) => {
    const { option } = target.dataset;
    if (!option) return;
    const value = target.type === "checkbox" ? (target.checked ? "true" : "") : target.value;
    setReading(option, value || null, { typing: target.type === "text", ...(option === "decimal" && { ownDecimal: value }) });
  });
  on("key", "change", ({ target }) => update({ key: target.value.trim() }));
}
