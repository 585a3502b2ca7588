// One pair of axes in SVG, at the size of its container.

import { digitsFor, readable, svg } from "./dom.js";

const MARGIN = { top: 12, right: 12, bottom: 34 };
const LINE_WIDTH = 2;
const DIGIT_WIDTH = 6.8;

const stroke = ({ colour, dashes }) => ({
  fill: "none",
  stroke: colour,
  "stroke-width": LINE_WIDTH,
  "stroke-dasharray": dashes.map((length) => length * LINE_WIDTH).join(" "),
});

export const swatch = (style) =>
  svg("svg", { class: "swatch", "aria-hidden": true }, svg("path", { d: "M0 4H30", ...stroke(style) }));

const labelled = (scale, most) =>
  scale.ticks(most).map((value) => ({ value, text: readable(value, digitsFor(scale.low, scale.high)) }));
const widest = (ticks) => DIGIT_WIDTH * Math.max(0, ...ticks.map(({ text }) => text.length));

export class Chart {
  constructor(container, { x, y, xLabel, description }) {
    const { clientWidth: width, clientHeight: height } = container;
    const yTicks = labelled(y, 7);
    this.left = Math.max(48, widest(yTicks) + 8);
    this.right = width - MARGIN.right;
    this.bottom = height - MARGIN.bottom;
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

  addCurve(xs, ys, style) {
    const points = xs.map((x, i) => `${this.x(x).toFixed(1)},${this.#height(ys[i]).toFixed(1)}`);
    this.curves.append(svg("polyline", { points: points.join(" "), ...stroke(style) }));
  }

  addThreshold(value, label, { colour }) {
    const text = svg("text", { x: this.x(value) + 4, y: this.bottom - 4, class: "threshold" }, label);
    text.style.fill = colour;
    this.overlay.before(this.vertical(value, { stroke: colour, "stroke-dasharray": "1 3" }), text);
  }

  /** A rule at `x`, and a dot on each curve. */
  setCursor(x, dots) {
    const circles = dots.map(({ y, colour }) =>
      svg("circle", { cx: this.x(x), cy: Math.min(this.bottom, this.#height(y)), r: 4.5, fill: colour }),
    );
    this.overlay.replaceChildren(this.vertical(x, { class: "rule" }), ...circles);
  }

  /** How far across the axes a pointer is, from 0 to 1. */
  fractionAt(event) {
    const offset = event.clientX - this.root.getBoundingClientRect().left;
    return Math.min(1, Math.max(0, (offset - this.left) / (this.right - this.left)));
  }
}
