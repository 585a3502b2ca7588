// Numbers as people read and type them.

/** To this many significant digits. */
export function readable(number, digits = 4) {
  const rounded = Number(number.toPrecision(digits));
  const size = Math.abs(rounded);
  const plain = size === 0 || (size >= 1e-3 && size < 10 ** Math.max(5, digits));
  const text = plain ? String(rounded) : rounded.toExponential().replace("e+", "e");
  return text.replaceAll("-", "−");
}

/** The digits that it takes to tell apart numbers between `low` and `high`. */
export function digitsFor(low, high, least = 4) {
  const shared = Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low));
  return Number.isFinite(shared) ? Math.min(17, least + Math.max(0, Math.floor(shared))) : least;
}

export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 100 ? 1 : 0 });
export const percent = (share) => `${readable(100 * share, 3)}%`;
export const extent = (values) => [Math.min(...values), Math.max(...values)];

/** The number that was typed, such as 0.05, 5e-2 or 5%. Otherwise NaN. */
export function typedNumber(text) {
  const match = /^([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d+))?\s*(%)?$/i.exec(text.trim().replaceAll("−", "-"));
  // Moving the exponent rounds once. Dividing by 100 would round twice.
  const number = match ? Number(`${match[1]}e${Number(match[2] ?? 0) - (match[3] ? 2 : 0)}`) : NaN;
  return Number.isFinite(number) ? number : NaN;
}

/** The λ that lies this far across a log axis. It is short, so that its label is exact. */
export const lambdaAt = (fraction, [low, high]) =>
  Number(Math.exp(Math.log(low) * (1 - fraction) + Math.log(high) * fraction).toPrecision(3));
