// A scale places a value between 0 and 1, and has round values to label.

const between = (from, to) => Array.from({ length: Math.max(0, to - from + 1) }, (_, i) => from + i);
const powerOfTen = (exponent) => Number(`1e${exponent}`);

function scale(low, high, warp, ticks) {
  const [start, stop] = [warp(low), warp(high)];
  const at = (value) => (stop > start ? (warp(value) - start) / (stop - start) : 0.5);
  return { low, high, at, ticks: (most) => ticks(most).filter((tick) => tick >= low && tick <= high) };
}

function evenTicks(low, high, most) {
  const least = (high - low) / most;
  const step = [1, 2, 5, 10].map((k) => k * powerOfTen(Math.floor(Math.log10(least)))).find((s) => s >= least);
  if (!step) return [low];
  const first = Math.ceil(low / step);
  return [...new Set(between(0, most).map((i) => (first + i) * step))];
}

function powers(first, last, most) {
  const stride = Math.max(1, Math.ceil((last - first + 1) / most));
  return between(first, last).filter((exponent) => exponent % stride === 0).map(powerOfTen);
}

export const linear = (low, high) => scale(low, high, (x) => x, (most) => evenTicks(low, high, most));

export function log(low, high) {
  const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
  return scale(low, high, Math.log, (most) => (last > first ? powers(first, last, most) : evenTicks(low, high, most)));
}

/** Linear within about `size` of 0, and logarithmic beyond. */
export function asinh(low, high, size) {
  const first = Math.floor(Math.log10(size));
  const last = Math.floor(Math.log10(Math.max(-low, high)));
  const unit = powerOfTen(first);
  return scale(low, high, (x) => Math.asinh((2 * x) / unit), (most) => {
    const sides = low < -unit && high > unit ? 2 : 1;
    return [0, ...powers(first, last, most / sides).flatMap((power) => [-power, power])];
  });
}
