// With the generated client: fetch a curve once, and evaluate it here as the manual says.
import createClient from "openapi-fetch";
import type { paths } from "./api.js";
import { evaluate } from "./evaluate.mjs";

const [baseUrl, key, question] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
const { losses, divergence, lambdas } = JSON.parse(question);

const { data, error } = await client.POST("/v1/curve/export", {
  body: { losses, divergence, range: { start: lambdas[0], stop: lambdas.at(-1) } },
});
if (error) throw new Error(error.detail);

const names = ["normalization", "risk", "distance", "ess_fraction"] as const;
const seen = names.map((name) => [
  name,
  lambdas.map((lam: number) => evaluate(data.breaks, data[name], lam)),
]);
console.log(JSON.stringify(Object.fromEntries(seen)));
