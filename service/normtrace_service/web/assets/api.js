// Calls to the public API.

export class Problem extends Error {
  constructor({ code, status, detail, columns }) {
    super(detail);
    this.code = code;
    this.passing = code === "unreachable" || status === 503;
    this.columns = columns ?? [];
  }
}

let key = "";
export const setKey = (value) => (key = value.trim());
export const hasKey = () => key !== "";
export const address = (path) => new URL(path, document.baseURI).href;

export async function request(path, { body, type } = {}) {
  let response;
  try {
    const headers = { ...(type && { "Content-Type": type }), ...(key && { Authorization: `Bearer ${key}` }) };
    response = await fetch(address(path), { method: body ? "POST" : "GET", headers, body });
  } catch {
    throw new Problem({
      code: "unreachable",
      detail: "The request did not get through. The service may be down, or the file has changed since you chose it.",
    });
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw new Problem(problem);
}

export const getJson = async (path) => (await request(path)).json();

/** A file that the service has read. It is only cached there, so nothing is left in the store. */
export class Dataset {
  static async upload(source, options) {
    const dataset = new Dataset();
    dataset.source = source;
    dataset.path = `v1/datasets?${new URLSearchParams({ format: source.format, ...options, keep: false })}`;
    dataset.info = await dataset.#send();
    return dataset;
  }

  #resending = null;

  async #send() {
    const body = this.source.blob;
    return (await request(this.path, { body, type: "application/octet-stream" })).json();
  }

  async ask(path, fields) {
    const body = JSON.stringify({ dataset: this.info.id, ...fields });
    const post = async () => (await request(path, { body, type: "application/json" })).json();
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
}
