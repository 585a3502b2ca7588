// Where losses come from. A source has a name, a blob, its format, and how a shell would get it.

import { address, request } from "./api.js";
import { shellWord } from "./exports.js";

const FORMATS = {
  f64: "f64", f32: "f32", npy: "npy", tsv: "tsv", txt: "txt",
  json: "json", jsonl: "json", ndjson: "json",
  parquet: "parquet", parq: "parquet", pq: "parquet",
  arrow: "arrow", arrows: "arrow", feather: "arrow", ipc: "arrow",
};

export function fromFile(file) {
  const suffix = file.name.split(".").pop().toLowerCase();
  const format = Object.hasOwn(FORMATS, suffix) ? FORMATS[suffix] : "csv";
  return { name: file.name, blob: file, format, shell: `cat ${shellWord(`./${file.name}`)}` };
}

export function fromText(text) {
  const format = /^\s*[[{]/.test(text) ? "json" : "txt";
  return { name: "Pasted numbers", blob: new Blob([text]), format, shell: `printf %s ${shellWord(text)}` };
}

export async function fromExample() {
  const path = "assets/example.csv";
  return {
    name: "Random logistic models on breast-cancer data",
    blob: await (await request(path)).blob(),
    format: "csv",
    shell: `curl -sS ${shellWord(address(path))}`,
  };
}
