// Building elements. Children are appended as nodes or as text, never parsed as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A number for reading, to this many significant digits. */
export function readable(number, digits = 4) {
  const rounded = Number(number.toPrecision(digits));
  const size = Math.abs(rounded);
  const plain = size === 0 || (size >= 1e-3 && size < 10 ** Math.max(5, digits));
  const text = plain ? String(rounded) : rounded.toExponential().replace("e+", "e");
  return text.replaceAll("-", "−");
}

/** The digits that it takes to tell apart numbers between `low` and `high`. */
export function digitsFor(low, high) {
  const shared = Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low));
  return Number.isFinite(shared) ? Math.min(17, 4 + Math.max(0, Math.floor(shared))) : 4;
}
