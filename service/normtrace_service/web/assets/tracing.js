// The curves: one for each line, over one range of λ.

import { askEach } from "./api.js";
import { extent, lambdaAt } from "./numbers.js";

/** The range covers each line's own and every λ of `reach`. A line that is refused leaves the others. */
export async function trace(dataset, lines, reach, points, signal) {
  const over = (range) => async (line) => {
    const request = { path: "v1/curve", fields: { ...line.problem, range } };
    return { ...line, request, reply: await dataset.ask(request, signal) };
  };
  const probes = await askEach(lines, over({ num: 2 }));
  const ends = extent([...probes.results.flatMap(({ reply }) => reply.lambdas), ...reach]);
  const span = ends.map(outwards);
  const { results, refusals } = await askEach(probes.results, over({ start: span[0], stop: span[1], num: points }));
  return { dataset, lines, span, traced: results, refusals: [...probes.refusals, ...refusals] };
}

/** To one digit, down for side 0 and up for side 1, so that the slider's ends are on the curves. */
function outwards(lam, side) {
  const [digits, exponent] = lam.toExponential().split("e");
  return Math.min(Number.MAX_VALUE, Number(`${side ? Math.ceil(digits) : Math.floor(digits)}e${exponent}`));
}

/** Where about half of the samples count. */
export function startingLambda({ span, traced }) {
  if (!traced.length) return 1;
  const misses = traced[0].reply.ess_fraction.map((share) => Math.abs(share - 0.5));
  return lambdaAt(misses.indexOf(Math.min(...misses)) / (misses.length - 1), span);
}
