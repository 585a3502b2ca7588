// The page's loop: a control changes the state, the flow asks for what is missing, the views show it.

import { byId, whenChanged } from "./dom.js";
import { showExports, wireExports } from "./exports.js";
import { advance } from "./flow.js";
import { showProblems } from "./problems.js";
import { buildDivergences, showQuestion, wireQuestion } from "./question-controls.js";
import { buildResults, showResults } from "./results.js";
import { buildReading, showSource, wireSource } from "./source-controls.js";
import { state, subscribe, update } from "./state.js";

const build = whenChanged((setup) => {
  buildReading(setup.options);
  buildDivergences(setup);
  buildResults(setup.figure);
});

subscribe(() => {
  advance();
  if (state.stages.setup.fresh) build(state.stages.setup.value);
  showSource();
  showQuestion();
  showResults();
  showExports();
  showProblems();
});

wireSource();
wireQuestion();
wireExports();
new ResizeObserver(showResults).observe(byId("charts"));
document.addEventListener("submit", (event) => event.preventDefault());
byId("unloaded").remove();
update();
