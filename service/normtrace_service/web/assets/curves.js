// The figure that figure.json defines, and the table of its values at one λ.

import { Chart, swatch } from "./chart.js";
import { byId, digitsFor, html, readable } from "./dom.js";
import * as scales from "./scales.js";

const extent = (values) => [Math.min(...values), Math.max(...values)];

export class CurvesView {
  /** `onPick` is told the index of the λ that the pointer is dragged to. */
  constructor(figure, onPick) {
    this.figure = figure;
    this.charts = [];
    this.containers = figure.panels.map(({ title, note }, panel) => {
      const container = html("div", { class: "chart" });
      const pick = (event) => {
        if (event.buttons === 1) onPick(Math.round(this.charts[panel].fractionAt(event) * (figure.points - 1)));
      };
      container.addEventListener("pointerdown", pick);
      container.addEventListener("pointermove", pick);
      const caption = html("figcaption", {}, html("strong", {}, title), html("span", {}, note));
      byId("panels").append(html("figure", {}, caption, container));
      return container;
    });
  }

  draw(curves) {
    this.curves = curves;
    const { panels, x_label: xLabel, threshold_label: star, threshold_note: note } = this.figure;
    const x = scales.log(...extent(curves[0].reply.lambdas));
    this.charts = panels.map((panel, i) => {
      const description = `${panel.title} against ${xLabel}. The table below gives its values.`;
      const chart = new Chart(this.containers[i], { x, y: this.#scale(panel), xLabel, description });
      for (const { reply, style } of curves) {
        chart.addCurve(reply.lambdas, reply[panel.field], style);
        if (reply.lambda_star >= x.low && reply.lambda_star <= x.high) chart.addThreshold(reply.lambda_star, star, style);
      }
      return chart;
    });
    byId("threshold-note").textContent = curves.some(({ reply }) => reply.lambda_star !== 0) ? `${star}: ${note}.` : "";
  }

  #values(field) {
    return this.curves.flatMap(({ reply }) => reply[field]);
  }

  #scale({ field, scale, limits }) {
    const values = this.#values(field);
    const positive = values.filter((value) => value > 0);
    if (scale === "log" && positive.length) return scales.log(...extent(positive));
    const [low, high] = limits ?? extent(values);
    const risk = Math.max(...this.#values("risk").map(Math.abs));
    const farOut = risk > 0 && Math.max(-low, high) > this.figure.asinh_beyond * risk;
    return scale === "asinh" && farOut ? scales.asinh(low, high, risk) : scales.linear(low, high);
  }

  showPoint(index) {
    const { panels, threshold_label: star } = this.figure;
    panels.forEach(({ field }, i) => {
      const dots = this.curves.map(({ reply, style }) => ({ y: reply[field][index], colour: style.colour }));
      this.charts[i].setCursor(this.curves[0].reply.lambdas[index], dots);
    });
    const digits = panels.map(({ field }) => digitsFor(...extent(this.#values(field))));
    const headings = ["At this λ", ...panels.map(({ title }) => title), star];
    const rows = this.curves.map(({ reply, style, label }) => {
      const threshold = reply.lambda_star === null ? "∞" : readable(reply.lambda_star);
      const cells = [...panels.map(({ field }, i) => readable(reply[field][index], digits[i])), threshold];
      return html("tr", {}, html("th", { scope: "row" }, swatch(style), label), ...cells.map((c) => html("td", {}, c)));
    });
    byId("readout").replaceChildren(
      html("thead", {}, html("tr", {}, ...headings.map((text) => html("th", { scope: "col" }, text)))),
      html("tbody", {}, ...rows),
    );
  }
}
