// The page's requests as a script for a POSIX shell, in which the user's text stays text.

import { address } from "./api.js";

export const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Control characters are spelled out, since a terminal would act on a pasted tab or escape. */
export function printText(text) {
  const octal = (character) => `\\0${character.charCodeAt(0).toString(8).padStart(3, "0")}`;
  const spelled = text.replace(/[\\\x00-\x1f\x7f]/g, (c) => ({ "\\": "\\\\", "\n": "\\n", "\t": "\\t" })[c] ?? octal(c));
  return `printf %b ${shellWord(spelled)}`;
}

/** In a subshell, so that it stops at the first failure without closing the user's own shell. */
export function curlScript(dataset, requests) {
  const curl = (path, type) =>
    `curl -sS --fail-with-body -w '\\n' ${shellWord(address(path))} \\\n  -H 'Content-Type: ${type}'` +
    (dataset.key ? ' -H "Authorization: Bearer $NORMTRACE_API_KEY"' : "");
  return [
    "( set -e",
    ...(dataset.key ? [': "${NORMTRACE_API_KEY:?this service needs a key, so export NORMTRACE_API_KEY first}"'] : []),
    `${dataset.source.shell} |\n${curl(dataset.path, "application/octet-stream")} --data-binary @-`,
    ...requests.map(({ path, fields }) => `${curl(path, "application/json")} \\\n  -d ${shellWord(dataset.body(fields))}`),
    ")",
  ].join("\n");
}
