/** Points and lines on two axes, as SVG that the style sheet colours. */

import { type Html, html } from "./html";
import { digits } from "./parts";

export interface Axis {
  title: string;
  /** From 0 at the origin to 1. */
  place: (value: number) => number;
  ticks: [number, string][];
}

export interface Series {
  name: string;
  style: string;
  isLine: boolean;
  points: { x: number; y: number; tip: string }[];
}

const MARGIN = { left: 54, right: 26, top: 10, bottom: 40 };

/** From 0, in round steps. */
export function linearAxis(title: string, values: number[], leastStep = 0): Axis {
  const most = values.reduce((a, b) => Math.max(a, b), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = Math.max(leastStep, power * ([1, 2, 5].find((factor) => factor * power * 5 >= most) ?? 10));
  const steps = Math.ceil(most / step);
  const ticks = Array.from({ length: steps + 1 }, (_, index): [number, string] => [index * step, digits(index * step)]);
  return { title, ticks, place: (value) => value / (steps * step) };
}

/** For positive values, with ticks at powers of two times `unit`. */
export function logAxis(title: string, values: number[], spell: (value: number) => string, unit = 1): Axis {
  const powers = values.map((value) => Math.log2(value / unit));
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b)));
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), low + 1));
  const stride = Math.ceil((high - low) / 5);
  const at = Array.from(
    { length: Math.floor((high - low) / stride) + 1 },
    (_, index) => unit * 2 ** (low + index * stride),
  );
  return {
    title,
    ticks: at.map((value) => [value, spell(value)]),
    place: (value) => (Math.log2(value / unit) - low) / (high - low),
  };
}

export function plot(title: string, across: Axis, up: Axis, all: Series[], width = 400, height = 220): Html {
  const series = all.filter(({ points }) => points.length);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (value: number): string => (MARGIN.left + across.place(value) * (right - MARGIN.left)).toFixed(1);
  const y = (value: number): string => (bottom - up.place(value) * (bottom - MARGIN.top)).toFixed(1);
  const drawn = ({ style, isLine, points }: Series): Html =>
    html`<g class="${style}">
      ${isLine && html`<polyline points="${points.map((point) => `${x(point.x)},${y(point.y)} `)}" />`}
      ${points.map((point) => html`<circle cx="${x(point.x)}" cy="${y(point.y)}" r="2.5"><title>${point.tip}</title></circle>`)}
    </g>`;
  return html`<figure>
    <figcaption>
      <b>${title}</b>
      ${series.map(({ name, style }) => html`<span class="key ${style}">${name}</span>`)}
    </figcaption>
    <svg role="img" aria-label="${title}" width="${width}" viewBox="0 0 ${width} ${height}">
      ${up.ticks.map(
        ([value, label]) =>
          html`<line x1="${MARGIN.left}" x2="${right}" y1="${y(value)}" y2="${y(value)}" />
            <text x="${MARGIN.left - 6}" y="${y(value)}" dy="4" text-anchor="end">${label}</text>`,
      )}
      ${across.ticks.map(([value, label]) => html`<text x="${x(value)}" y="${bottom + 16}" text-anchor="middle">${label}</text>`)}
      <text x="${(MARGIN.left + right) / 2}" y="${height - 6}" text-anchor="middle">${across.title}</text>
      <text transform="translate(11 ${(MARGIN.top + bottom) / 2}) rotate(-90)" text-anchor="middle">${up.title}</text>
      ${series.map(drawn)}
    </svg>
  </figure>`;
}
