// With a client generated from openapi.json: upload, fetch a curve, and read an error.
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const [baseUrl, key] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });

const upload = await client.POST("/v1/datasets", {
  params: { query: { format: "f64" } },
  headers: { "Content-Type": "application/octet-stream" },
  // openapi-typescript types a binary body as a string, so the bytes go in by the serializer.
  body: "",
  bodySerializer: () => new Float64Array([0, 1, 3]),
});
if (upload.error) throw new Error(upload.error.detail);

const curve = await client.POST("/v1/curve", {
  body: { dataset: upload.data.id, divergence: "alpha", alpha: 1, lambdas: [1] },
});
if (curve.error) throw new Error(curve.error.detail);

const missing = await client.POST("/v1/curve", {
  body: { dataset: "0".repeat(64), divergence: "kl" },
});

const seen = { id: upload.data.id, n: curve.data.normalization[0], code: missing.error?.code };
console.log(JSON.stringify(seen));
