// Building elements. Children are appended as nodes or as text, never parsed as markup.

export const byId = (id) => document.getElementById(id);
export const on = (id, event, handler) => byId(id).addEventListener(event, handler);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves a control that is right alone, and so its caret too. */
export function setValue(control, value) {
  if (control.value !== value) control.value = value;
}

/** `draw`, but skipped when its arguments are the same as last time. */
export function whenChanged(draw) {
  let last = null;
  return (...given) => {
    if (last?.length === given.length && given.every((each, i) => Object.is(each, last[i]))) return;
    last = given;
    draw(...given);
  };
}
