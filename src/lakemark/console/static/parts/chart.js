// Rows and duration per run.

import { h } from "../dom.js";
import { duration, moment, plural, shortCount } from "../format.js";
import { empty, toneOf } from "./basics.js";

const WIDEST_BAR = 3;

/** `runs` are oldest first, each with `sync`, `started`, `status`, `read` and `seconds`. */
export function runChart(runs) {
  if (!runs.length) return empty("No runs yet.");
  return h("div.chart",
    series(runs, "Rows read", "read", shortCount),
    series(runs, "Duration", "seconds", duration),
    h("div.axis", h("span", moment(runs[0].started)), h("span", moment(runs.at(-1).started))));
}

function series(runs, label, field, format) {
  const most = Math.max(...runs.map((run) => run[field]));
  const top = h("div.axis", h("strong", label), h("span", `up to ${format(most)}`));
  return h("div", { class: field }, top, bars(runs, field, runs.length, label, WIDEST_BAR));
}

export function bars(runs, field, slots, label, widest = 100) {
  const most = Math.max(...runs.map((run) => run[field])) || 1;
  const step = 100 / slots;
  const width = Math.min(step * 0.72, widest);
  const bar = (run, index) => {
    const height = Math.max(run.status === "ok" ? 4 : 25, (100 * run[field]) / most);
    const x = (slots - runs.length + index) * step;
    const what = `${run.status}, ${plural(run.read, "row")} in ${duration(run.seconds)}`;
    return h("rect", { x: x + (step - width) / 2, width, y: 100 - height, height, class: toneOf(run.status) },
      h("title", `${run.sync}, ${moment(run.started)}: ${what}`));
  };
  return h("svg.bars", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    runs.map(bar));
}
