// Calls to the public API.

/** An error to show: the service's, or the page's own. */
export class Problem extends Error {
  constructor({ code, status, detail, choices }) {
    super(detail);
    this.code = code;
    this.choices = choices ?? [];
    /** Whether the service failed, as against refusing what was asked. */
    this.outage = code === "no_reply" || status >= 500 || status === 408;
  }
}

export const address = (path) => new URL(path, document.baseURI).href;

export async function request(path, { body, type, key, signal } = {}) {
  // No header can carry such a key, and fetch would fail as if the service were down.
  if (key && /[^ -~]/.test(key)) throw new Problem({ code: "unauthorized" });
  const headers = { ...(type && { "Content-Type": type }), ...(key && { Authorization: `Bearer ${key}` }) };
  let response, text;
  try {
    response = await fetch(address(path), { method: body ? "POST" : "GET", headers, body, signal });
    text = await response.text();
  } catch {
    const other = body instanceof File ? ", or the file has changed since you chose it" : "";
    throw new Problem({ code: "no_reply", detail: `The request did not get through. The service may be down${other}.` });
  }
  if (response.ok) return text;
  const { status, headers: received } = response;
  const explained = received.get("Content-Type") === "application/problem+json";
  throw new Problem(explained ? JSON.parse(text) : { status, detail: `The service answered ${status}.` });
}

export const requestJson = async (path, options) => JSON.parse(await request(path, options));

/** The results of the calls that succeed, and the refusals of the rest. Any other error is thrown. */
export async function askEach(subjects, ask) {
  const outcomes = await Promise.allSettled(subjects.map(ask));
  const refusals = outcomes.flatMap(({ status, reason }, i) => {
    if (status === "fulfilled") return [];
    if (!(reason instanceof Problem) || reason.outage || reason.code === "unauthorized") throw reason;
    return [Object.assign(reason, { subject: subjects[i].label })];
  });
  return { results: outcomes.flatMap(({ value }) => value ?? []), refusals };
}
