// Charts that follow their box's width and the page's colours.

import { h } from "./dom.js";
import { count, fine, short } from "./format.js";

const HEIGHT_IN_LINES = 12;
/** A chart of time spans at least this many seconds. */
const SHORTEST_SPAN = 30;
const RAREST = 1e-4;

/** A canvas cannot use the page's variables, so an element says what they come to. @param {Tone | "line"} tone */
function colour(tone) {
  const swatch = document.body.appendChild(h("span", { class: `swatch ${tone}` }));
  const { color } = getComputedStyle(swatch);
  swatch.remove();
  return color;
}

/** @param {(value: number) => string} format @returns {import("uplot").Axis} */
function axis(format) {
  const [font, rule] = [getComputedStyle(document.body), { stroke: colour("line"), width: 1 }];
  return {
    stroke: colour("soft"),
    font: `${Math.round(0.78 * parseFloat(font.fontSize))}px ${font.fontFamily}`,
    grid: rule,
    ticks: { show: false },
    values: (_, splits) => splits.map((value) => (value === null ? "" : format(value))),
  };
}

export class Chart {
  /** @type {import("uplot") | undefined} */
  #plot;
  #look = "";
  #box;
  #options;

  /** @param {string} name @param {Line[]} lines @param {(value: Maybe<number>) => string} format @param {() => Partial<import("uplot").Options>} shape */
  constructor(name, lines, format, shape) {
    this.#box = h("div", { role: "img", "aria-label": name });
    this.#options = () => ({
      ...shape(),
      cursor: { drag: { x: false }, y: false, points: { show: false } },
      series: [{}, ...lines.map((line) => series(line, format))],
    });
  }

  get root() {
    return this.#box;
  }

  /** @param {number[]} along @param {(number | null)[][]} values */
  draw(along, values) {
    const width = this.#box.clientWidth;
    const look = `${width} ${colour("soft")}`;
    if (look === this.#look) {
      this.#plot?.setData([along, ...values]);
    } else if (width > 0) {
      const height = HEIGHT_IN_LINES * parseFloat(getComputedStyle(document.body).fontSize);
      this.#plot?.destroy();
      this.#plot = new uPlot({ ...this.#options(), width, height }, [along, ...values], this.#box);
      this.#look = look;
      // It listens to the window, which would keep it for ever.
      addEventListener("hashchange", () => this.discard(), { once: true });
    }
    const entries = [...this.#box.querySelectorAll(".u-series")].slice(1);
    entries.forEach((entry, place) => entry.toggleAttribute("hidden", values[place].every((value) => value === null)));
  }

  discard() {
    this.#plot?.destroy();
    [this.#plot, this.#look] = [undefined, ""];
  }
}

/** @param {Line} line @param {(value: Maybe<number>) => string} format @returns {import("uplot").Series} */
function series({ label, tone, isDashed, isFilled }, format) {
  const stroke = colour(tone);
  return {
    label,
    stroke,
    width: isDashed ? 1.5 : 2,
    dash: isDashed ? [6, 5] : undefined,
    fill: isFilled ? `color-mix(in srgb, ${stroke} 15%, transparent)` : undefined,
    points: { show: false },
    value: (plot, value, place, hovered) => (hovered !== null ? format(value) : plot.scales.x.time ? format(plot.data[place].at(-1)) : ""),
  };
}

/** @param {string} name @param {Line[]} lines @param {(value: Maybe<number>) => string} [format] */
export function timeChart(name, lines, format = count) {
  const clock = (/** @type {number} */ time) => new Date(1000 * time).toLocaleTimeString("en-GB");
  return new Chart(name, lines, format, () => ({
    scales: {
      x: { range: ({ data: [times] }) => [Math.min(times[0], times[times.length - 1] - SHORTEST_SPAN), times[times.length - 1]] },
      y: { range: (_, __, max) => [0, Math.max(1.1 * max, 4)] },
    },
    axes: [{ ...axis(clock), space: 110, size: 28, grid: { show: false } }, axis(short)],
    padding: [8, 30, 0, 0],
  }));
}

/** The share of arrivals that find more than each depth, on a scale of powers of ten. */
export function tailChart() {
  /** @type {Line[]} */
  const lines = [{ label: "predicted", tone: "soft", isDashed: true }, { label: "observed", tone: "accent" }];
  const chart = new Chart("The share of arrivals that find more than each depth", lines, fine, () => ({
    scales: { x: { time: false }, y: { distr: 3, range: [RAREST, 1] } },
    axes: [
      { ...axis(short), size: 28, grid: { show: false }, label: "messages ahead", labelSize: 16, labelFont: axis(short).font },
      { ...axis(fine), splits: [RAREST, 1e-3, 1e-2, 1e-1, 1], filter: (_, splits) => splits, size: 56 },
    ],
  }));
  const visible = (/** @type {number | null} */ share) => (share && share >= RAREST / 100 ? share : null);
  return {
    root: chart.root,
    /** @param {TailPoint[]} tail */
    draw(tail) {
      const shares = [tail.map(({ predicted }) => visible(predicted)), tail.map(({ observed }) => visible(observed))];
      chart.draw(tail.map(({ depth }) => depth), shares);
    },
  };
}
