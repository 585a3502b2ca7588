// What can be taken away from the page: a CSV file, and the same requests for a shell.

import { address, hasKey } from "./api.js";

export const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlScript(dataset, curves) {
  const curl = (path, type) =>
    `curl -sS ${shellWord(address(path))} -H 'Content-Type: ${type}'` +
    (hasKey() ? ' -H "Authorization: Bearer $NORMTRACE_API_KEY"' : "");
  const upload = `${curl(dataset.path, "application/octet-stream")} --data-binary @-`;
  const questions = curves.map(({ question }) => {
    const body = JSON.stringify({ dataset: dataset.info.id, ...question });
    return `${curl("v1/curve", "application/json")} \\\n  -d ${shellWord(body)}`;
  });
  return [`${dataset.source.shell} |\n  ${upload}`, ...questions].join("\n");
}

/** Quoted, and with an apostrophe before anything that a spreadsheet would take for a formula. */
function textCell(text) {
  // A spreadsheet that splits on semicolons or tabs ignores these quotes, so look after those too.
  const inert = text.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${inert.replaceAll('"', '""')}"`;
}

export function curvesCsv(dataset, curves) {
  const first = curves[0].reply;
  const fields = Object.keys(first).filter((name) => name !== "lambdas" && Array.isArray(first[name]));
  const origin = [dataset.source.name, dataset.info.column ?? ""].map(textCell);
  const rows = curves.flatMap(({ reply }) =>
    reply.lambdas.map((lam, i) => [reply.divergence, reply.alpha, lam, ...fields.map((f) => reply[f][i]), ...origin]),
  );
  const header = ["divergence", "alpha", "lam", ...fields, "source", "column"];
  return [header, ...rows].map((row) => `${row.join(",")}\n`).join("");
}

export function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
