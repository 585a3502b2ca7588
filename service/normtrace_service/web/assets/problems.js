// Errors, shown beside what caused them, with a button for each remedy.

import { byId, html } from "./dom.js";

const CONTROL_NAMES = {
  column: "Column",
  weight_column: "Weight column",
  drop_missing: "Drop missing rows",
  decimal: "Decimal mark",
};

export function showProblem(place, problem, remedies = []) {
  const message = problem.message.replace(/`(\w+)`/g, (whole, option) =>
    Object.hasOwn(CONTROL_NAMES, option) ? `“${CONTROL_NAMES[option]}”` : whole,
  );
  const buttons = remedies.map(([label, apply]) => {
    const button = html("button", { type: "button" }, label);
    button.addEventListener("click", apply);
    return button;
  });
  const box = byId(place);
  box.hidden = false;
  box.replaceChildren(html("p", {}, message), ...(buttons.length ? [html("div", { class: "buttons" }, ...buttons)] : []));
}

export function clearProblems(...places) {
  for (const place of places) byId(place).hidden = true;
}
