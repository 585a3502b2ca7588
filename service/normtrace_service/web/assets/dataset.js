// A source that the service has read. It is only cached there, so nothing is left in the store.

import { Problem, requestJson } from "./api.js";
import { count, digitsFor, readable } from "./numbers.js";
import { isPasted, isPlainNumbers } from "./sources.js";

export class Dataset {
  #resending = null;
  #runs = null;

  constructor(source, reading, sense, key) {
    Object.assign(this, { source, reading, key });
    const options = { ...(source.format && { format: source.format }), ...reading };
    if (sense === "max") options.sense = sense; // so that −∞ is taken for a mask
    this.path = `v1/datasets?${new URLSearchParams({ ...options, keep: false })}`;
  }

  static async upload(source, reading, sense, key, signal) {
    if (isPasted(source) && !/\d/.test(source.text)) {
      throw new Problem({ detail: "The box has no numbers. Type or paste a few, such as 0.31, 0.47, 1.2." });
    }
    const dataset = new Dataset(source, reading, sense, key);
    try {
      dataset.info = await dataset.#send(signal);
    } catch (problem) {
      if (reading.format || reading.column || !isWrappedList(source, problem)) throw problem;
      return Dataset.upload(source, { ...reading, format: "list" }, sense, key, signal);
    }
    requireSpread(dataset.info);
    return dataset;
  }

  async #send(signal) {
    const body = await this.source.bytes();
    return requestJson(this.path, { body, type: "application/octet-stream", key: this.key, signal });
  }

  body(fields) {
    return JSON.stringify({ dataset: this.info.id, ...fields });
  }

  async ask({ path, fields }, signal) {
    const post = () => requestJson(path, { body: this.body(fields), type: "application/json", key: this.key, signal });
    try {
      return await post();
    } catch (problem) {
      if (problem.code !== "dataset_not_found") throw problem;
      // Evicted, or the service has restarted. Questions asked together share one upload.
      this.#resending ??= this.#send().finally(() => (this.#resending = null));
      await this.#resending;
      return post();
    }
  }

  /** A loss or a mean of losses, with the digits that set it apart from the others. */
  formatLoss(value, least = 4) {
    const { minimum, maximum } = this.info.summary;
    return readable(value, digitsFor(minimum, maximum, least));
  }

  /** Where the sample with this index stands in the source, such as "line 7". */
  placeOf(index) {
    this.#runs ??= runsOf(this.info.lines);
    let [low, high] = [0, this.#runs.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#runs[middle].index <= index) low = middle;
      else high = middle - 1;
    }
    return `${this.unit} ${this.#runs[low].line + index - this.#runs[low].index}`;
  }

  get unit() {
    return isPasted(this.source) && this.info.unit === "row" ? "number" : this.info.unit;
  }
}

/** For ranges such as "2-5,7-100": the first line of each, and the index of the sample on it. */
function runsOf(ranges) {
  let next = 0;
  return ranges.split(",").map((range) => {
    const [line, last = line] = range.split("-").map(Number);
    const index = next;
    next += last - line + 1;
    return { index, line };
  });
}

/** Whether pasted text that makes no table has the shape of one list, broken into lines. */
function isWrappedList(source, { code, outage }) {
  if (!isPlainNumbers(source) || outage || code === "ambiguous_number") return false;
  // A comma between digits may be a decimal mark, in a column that has some other fault.
  if (code === "invalid_cell" && /\d,\d/.test(source.text)) return false;
  const lines = source.text.trim().split(/\s*\n\s*/);
  const widths = lines.map((line) => line.match(/[^ ,;]+/g)?.length);
  const [last, lastWidth] = [lines.pop(), widths.pop()];
  const continued = lines.every((line) => line.endsWith(",")) && !last.endsWith(",");
  const onlyLastDiffers = widths.every((width) => width === widths[0] && width !== lastWidth);
  return lines.length > 0 && (continued || onlyLastDiffers);
}

function requireSpread({ size, summary: { minimum, maximum, masked, weighted } }) {
  if (minimum < maximum) return;
  const which = masked || weighted ? "losses that can get weight" : `${count(size)} losses`;
  const cause =
    size === 1
      ? `There is only one loss, ${readable(minimum, 15)}, and it gets all the weight at every λ.`
      : `All ${which} are ${readable(minimum, 15)}, so no λ favours one of them over another.`;
  throw new Problem({ detail: `${cause} Give at least two different numbers.` });
}
