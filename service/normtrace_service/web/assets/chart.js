// One pair of axes in SVG, at the size of its container.

import { svg } from "./dom.js";
import { digitsFor, readable } from "./numbers.js";

const MARGIN = { top: 16, right: 10, bottom: 32 };
const LINE_WIDTH = 2;
const DIGIT_WIDTH = 6.8;
const LABEL_HEIGHT = 12;
const SHAPES = { lower: "m-6 -4h12l-6 10z", upper: "m-6 4h12l-6 -10z", dot: "m-5 0a5 5 0 0 0 10 0a5 5 0 0 0 -10 0" };

const stroke = ({ colour, dashes, thin }) => ({
  fill: "none",
  stroke: colour,
  "stroke-width": thin ? LINE_WIDTH / 2 : LINE_WIDTH,
  "stroke-dasharray": dashes.map((length) => length * LINE_WIDTH).join(" "),
});

export const swatch = (style) =>
  svg("svg", { class: "swatch", "aria-hidden": true }, svg("path", { d: "M0 4H30", ...stroke(style) }));

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const labelled = (scale, most) =>
  scale.ticks(most).map((value) => ({ value, text: readable(value, digitsFor(scale.low, scale.high)) }));
const widest = (ticks) => DIGIT_WIDTH * Math.max(0, ...ticks.map(({ text }) => text.length));

export class Chart {
  constructor(container, { x, y, xLabel, description }) {
    const { clientWidth: width, clientHeight: height } = container;
    const yTicks = labelled(y, Math.max(3, Math.floor(height / 28)));
    this.left = Math.max(40, widest(yTicks) + 8);
    this.right = width - MARGIN.right;
    this.bottom = height - MARGIN.bottom;
    this.span = [x.low, x.high];
    this.x = (value) => this.left + x.at(value) * (this.right - this.left);
    this.y = (value) => this.bottom - y.at(value) * (this.bottom - MARGIN.top);
    const room = Math.floor((this.right - this.left) / (widest(labelled(x, 8)) + 18));

    const middle = { "text-anchor": "middle" };
    // A nested viewport clips the curves to the axes.
    const frame = [this.left, MARGIN.top - 2, Math.max(0, this.right - this.left), this.bottom - MARGIN.top + 4];
    const [x0, y0, w, h] = frame;
    this.curves = svg("svg", { x: x0, y: y0, width: w, height: h, viewBox: frame.join(" ") });
    this.overlay = svg("g");
    this.root = svg(
      "svg",
      { width, height, role: "img", "aria-label": description },
      ...yTicks.flatMap(({ value, text }) => [
        this.horizontal(value, { class: "grid" }),
        svg("text", { x: this.left - 6, y: this.y(value) + 4, "text-anchor": "end" }, text),
      ]),
      ...labelled(x, Math.max(2, Math.min(8, room))).flatMap(({ value, text }) => [
        this.vertical(value, { class: "grid" }),
        svg("text", { x: this.x(value), y: this.bottom + 16, ...middle }, text),
      ]),
      svg("text", { x: (this.left + this.right) / 2, y: height - 3, ...middle }, xLabel),
      this.curves,
      this.overlay,
    );
    container.replaceChildren(this.root);
  }

  horizontal(value, attributes) {
    return svg("path", { d: `M${this.left} ${this.y(value)}H${this.right}`, ...attributes });
  }

  vertical(value, attributes) {
    return svg("path", { d: `M${this.x(value)} ${MARGIN.top}V${this.bottom}`, ...attributes });
  }

  /** What a log scale cannot place, such as 0, goes below the axes. */
  #height(value) {
    const y = this.y(value);
    return Number.isFinite(y) ? y : this.bottom + 1000;
  }

  addCurve(xs, ys, style, attributes = {}) {
    const points = xs.map((x, i) => `${this.x(x).toFixed(1)},${this.#height(ys[i]).toFixed(1)}`);
    this.curves.append(svg("polyline", { points: points.join(" "), ...stroke(style), ...attributes }));
  }

  addThreshold(value, label, { colour }) {
    const text = svg("text", { x: this.x(value) + 4, y: this.bottom - 4, class: "threshold" }, label);
    text.style.fill = colour;
    this.overlay.before(this.vertical(value, { stroke: colour, "stroke-dasharray": "1 3" }), text);
  }

  /** A point that is off the axes, such as one at λ = 0, is drawn at their edge. */
  #place(x, y) {
    return [clamp(this.x(x), this.left, this.right), clamp(this.#height(y), MARGIN.top, this.bottom)];
  }

  addCircle(x, y, attributes) {
    const [cx, cy] = this.#place(x, y);
    this.overlay.before(svg("circle", { cx, cy, ...attributes }));
  }

  /** A dot, or a triangle for the "lower" or "upper" end of a ball. */
  mark(x, y, { colour }, end = "dot") {
    return svg("path", { class: "mark", d: `M${this.#place(x, y).join(" ")}${SHAPES[end]}`, fill: colour });
  }

  /** A labelled vertical rule, if `x` is on the axis. */
  cursor(x, label) {
    if (!(x >= this.span[0] && x <= this.span[1])) return [];
    const place = { x: clamp(this.x(x), this.left + 24, this.right - 24), y: MARGIN.top - 4, "text-anchor": "middle" };
    return [this.vertical(x, { class: "rule" }), svg("text", place, label)];
  }

  /** Labelled horizontal rules. Labels that would overlap are moved apart. */
  levels(levels) {
    const inView = levels.filter(({ value }) => this.y(value) >= MARGIN.top - 1 && this.y(value) <= this.bottom + 1);
    let y = 0;
    return inView
      .toSorted((a, b) => b.value - a.value)
      .flatMap(({ value, label }) => {
        y = Math.max(this.y(value) - 3, y + LABEL_HEIGHT);
        const text = svg("text", { x: this.right, y, "text-anchor": "end", class: "level" }, label);
        return [this.horizontal(value, { class: "rule" }), text];
      });
  }

  /** How far across the axes a pointer is, from 0 to 1. */
  fractionAt(event) {
    const offset = event.clientX - this.root.getBoundingClientRect().left;
    return clamp((offset - this.left) / (this.right - this.left), 0, 1);
  }
}
