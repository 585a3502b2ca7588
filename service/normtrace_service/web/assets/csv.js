// The curves as a CSV file, with all that it takes to say which problem they solve.

/** Quoted, and with an apostrophe before anything that a spreadsheet would take for a formula. */
function textCell(text) {
  // A spreadsheet that splits on semicolons or tabs ignores these quotes, so look after those too.
  const inert = text.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${inert.replaceAll('"', '""')}"`;
}

export function curvesCsv({ dataset: { source, info, reading }, traced }) {
  const first = traced[0].reply;
  const fields = Object.keys(first).filter((name) => name !== "lambdas" && Array.isArray(first[name]));
  const weighting = info.id.endsWith("-log") ? "log_weights" : "weights";
  const origin = {
    source: textCell(source.name),
    column: textCell(info.column ?? ""),
    negate: Boolean(reading.negate),
    weighting: info.summary.weighted ? weighting : "equal",
    weight_column: textCell(info.weight_column ?? ""),
    options: textCell(String(new URLSearchParams(reading))),
    dataset: info.id,
  };
  const rows = traced.flatMap(({ reply }) =>
    reply.lambdas.map((lam, i) => [
      ...[reply.divergence, reply.alpha, reply.sense, lam],
      ...fields.map((name) => reply[name][i]),
      ...Object.values(origin),
    ]),
  );
  const header = ["divergence", "alpha", "sense", "lam", ...fields, ...Object.keys(origin)];
  return [header, ...rows].map((row) => `${row.join(",")}\n`).join("");
}
