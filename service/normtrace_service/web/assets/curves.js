// The figure that figure.json defines, with the answer marked on it.

import { Chart } from "./chart.js";
import { byId, html } from "./dom.js";
import { onDrag } from "./drag.js";
import { extent, lambdaAt, readable } from "./numbers.js";
import * as scales from "./scales.js";

/** The rule of `Definition.too_few`. */
export const isFew = (effective, size, figure) => effective < figure.few_samples && size >= figure.many_samples;

/** The curve's stretches of few and of enough samples, as ranges of indices that share their ends. */
function stretches({ effective_samples: counts }, size, figure) {
  const few = counts.map((count) => isFew(count, size, figure));
  const starts = [...few.keys()].filter((i) => few[i] !== few[i - 1]);
  return starts.map((first, k) => ({ first, last: starts[k + 1] ?? few.length - 1, few: few[first] }));
}

/** With both senses there are twice the curves, so λ* is left to the table's remarks. */
const isTwoSided = (traced) => traced.some(({ style }) => style.thin);

export class CurvesView {
  #figure;
  #containers;
  #charts = [];

  /** `onPick` is told each λ that the pointer is dragged to, and `onRelease` that it has let go. */
  constructor(figure, onPick, onRelease) {
    this.#figure = figure;
    this.#containers = figure.panels.map(({ title, note }, i) => {
      const container = html("div", { class: "chart" });
      const pick = (event) => this.#charts[i] && onPick(lambdaAt(this.#charts[i].fractionAt(event), this.#charts[i].span));
      onDrag(container, pick, onRelease);
      const caption = html("figcaption", {}, html("strong", {}, title), html("span", {}, note));
      byId("panels").append(html("figure", {}, caption, container));
      return container;
    });
  }

  /** The axes also take in `levels`, such as a VaR that lies below the mean. */
  draw(curves, levels) {
    const traced = curves?.traced ?? [];
    for (const container of this.#containers) container.replaceChildren();
    this.#charts = traced.length ? this.#figure.panels.map((panel, i) => this.#drawPanel(panel, i, curves, levels)) : [];
    byId("legend").replaceChildren(...(traced.length ? this.#notes(curves) : []).map((note) => html("span", {}, note)));
  }

  #drawPanel(panel, i, { dataset, span, traced }, levels) {
    const { x_label: xLabel, threshold_label: star } = this.#figure;
    const description = `${panel.title} against ${xLabel}. The table above gives the marked values.`;
    const y = this.#scale(panel, traced, levels);
    const chart = new Chart(this.#containers[i], { x: scales.log(...span), y, xLabel, description });
    for (const { reply, style } of traced) {
      const [xs, ys] = [reply.lambdas, reply[panel.field]];
      for (const { first, last, few } of stretches(reply, dataset.info.size, this.#figure)) {
        const pale = few ? { class: "few", opacity: this.#figure.few_opacity } : {};
        chart.addCurve(xs.slice(first, last + 1), ys.slice(first, last + 1), style, pale);
        if (first > 0) chart.addCircle(xs[first], ys[first], { class: "edge", r: 3, stroke: style.colour });
      }
      const inView = reply.lambda_star >= span[0] && reply.lambda_star <= span[1];
      if (inView && !isTwoSided(traced)) chart.addThreshold(reply.lambda_star, star, style);
    }
    return chart;
  }

  #scale({ field, scale, limits }, traced, levels) {
    const all = (name) => traced.flatMap(({ reply }) => reply[name]);
    const values = [...all(field), ...levels.filter((level) => level.field === field).map(({ value }) => value)];
    const positive = values.filter((value) => value > 0);
    if (scale === "log" && positive.length) return scales.log(...extent(positive));
    const [low, high] = limits ?? extent(values);
    const risk = Math.max(...all("risk").map(Math.abs));
    const farOut = risk > 0 && Math.max(-low, high) > this.#figure.asinh_beyond * risk;
    return scale === "asinh" && farOut ? scales.asinh(low, high, risk) : scales.linear(low, high);
  }

  #notes({ dataset, traced }) {
    const { threshold_label: star, threshold_note: starNote, few_note: fewNote } = this.#figure;
    const edges = traced.flatMap(({ reply, label }) => {
      const last = stretches(reply, dataset.info.size, this.#figure).findLast(({ few }) => few)?.last;
      if (last === undefined) return [];
      return last === reply.lambdas.length - 1 ? `${label} at large λ` : `${label} below ${readable(reply.lambdas[last], 2)}`;
    });
    if (isTwoSided(traced)) {
      return ["Thin curves favour low losses, and thick ones high losses.", ...(edges.length ? [`○ ${fewNote}.`] : [])];
    }
    return [
      traced.some(({ reply }) => reply.lambda_star !== 0) && `${star}: ${starNote}.`,
      edges.length && `○ ${fewNote}: ${edges.join(", ")}.`,
    ].filter(Boolean);
  }

  /** `cursor` is a λ to rule at once, while its marks may still be on their way. */
  showAnswer({ marks, levels }, cursor) {
    this.#charts.forEach((chart, i) => {
      const { field } = this.#figure.panels[i];
      chart.overlay.replaceChildren(
        ...chart.cursor(cursor, String(cursor)),
        ...chart.levels(levels.filter((level) => level.field === field)),
        ...marks.map(({ point, style, end }) => chart.mark(point.lam, point[field], style, end)),
      );
    });
  }
}
