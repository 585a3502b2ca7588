// Where losses come from. A source has a name, a way to get its bytes, and how a shell would get them.

import { address, request } from "./api.js";
import { printText, shellWord } from "./shell.js";

let serial = 0; // Two files may have the same name.

export function fromFile(file) {
  // The service tells every other format by its bytes.
  const format = /\.(f64|f32|csv|tsv)(\.gz)?$/i.exec(file.name)?.[1].toLowerCase();
  return { serial: ++serial, name: file.name, format, bytes: () => file, shell: `cat ${shellWord(`./${file.name}`)}` };
}

export const fromText = (text) => ({
  serial: ++serial,
  name: "Pasted numbers",
  text,
  format: "txt",
  bytes: () => new Blob([text]),
  get shell() {
    return printText(text);
  },
});

export function fromExample() {
  const path = "assets/example.csv";
  return {
    serial: ++serial,
    name: "Random logistic models on breast-cancer data",
    format: "csv",
    bytes: async () => new Blob([await request(path)]),
    shell: `curl -sS ${shellWord(address(path))}`,
  };
}

export const isPasted = (source) => source?.text !== undefined;

/** Pasted, with no names, and none of the tabs that would come with a sheet's cells. */
export const isPlainNumbers = (source) => isPasted(source) && /^[-+−\d.,;e \r\n]+$/i.test(source.text);
