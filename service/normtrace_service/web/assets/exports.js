// What can be taken away from the page. Neither is offered while it is stale.

import { curvesCsv } from "./csv.js";
import { byId, html, on, whenChanged } from "./dom.js";
import { curlScript } from "./shell.js";
import { state, update } from "./state.js";

const { curves, answer } = state.stages;

function script() {
  const traced = state.curlCurves ? curves.value.traced : [];
  return curlScript(answer.value.dataset, [...answer.value.requests, ...traced.map(({ request }) => request)]);
}

// It may hold a long paste, so it is written out only while it is on view.
const showScript = whenChanged((answered, traced, open) => {
  byId("curl").textContent = answered && open ? script() : "";
  byId("copy").textContent = "Copy curl";
});

export function showExports() {
  const hasCurves = curves.fresh && curves.value.traced.length > 0;
  const hasScript = answer.fresh && answer.value.rows.length > 0 && (hasCurves || !state.curlCurves);
  byId("download").disabled = !hasCurves;
  byId("copy").disabled = !hasScript;
  showScript(hasScript ? answer.value : null, state.curlCurves ? curves.value : null, byId("curl-details").open);
}

export function wireExports() {
  on("curl-curves", "change", ({ target }) => update({ curlCurves: target.checked }));
  on("curl-details", "toggle", showExports);
  on("download", "click", () => {
    const href = URL.createObjectURL(new Blob([curvesCsv(curves.value)], { type: "text/csv" }));
    html("a", { href, download: "normtrace-curves.csv" }).click();
    URL.revokeObjectURL(href);
  });
  on("copy", "click", async () => {
    try {
      await navigator.clipboard.writeText(script());
      byId("copy").textContent = "Copied";
    } catch {
      // Browsers allow the clipboard only on HTTPS and localhost: select it for copying by hand.
      byId("curl-details").open = true;
      showExports();
      byId("curl").focus();
      getSelection().selectAllChildren(byId("curl"));
    }
  });
}
