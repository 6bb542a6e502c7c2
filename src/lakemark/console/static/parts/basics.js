// Small parts that every page uses.

import { h } from "../dom.js";
import { count } from "../format.js";

const TONES = {
  ok: "good", done: "good", activated: "good",
  failed: "bad",
  late: "warn", skipped: "warn", held: "warn", waiting: "warn",
  running: "busy", queued: "busy", stopping: "busy",
};

export const toneOf = (state) => TONES[state] ?? "plain";
export const badge = (state) => h("span.badge", { class: toneOf(state) }, state.replace("_", " "));
export const empty = (text) => h("p.empty", text);

/** The one word for a sync: what it does now, or else how it last ended. */
export function stateOf(sync) {
  if (sync.job) return sync.job.stopping ? "stopping" : sync.job.running ? "running" : "queued";
  return sync.late && sync.status !== "failed" ? "late" : sync.status;
}

/** A message, with its `names` set as code and its indented lines as they are. */
export function prose(text) {
  return text.split(/((?:\n {4}.*)+\n?)/).map((block, index) => {
    if (index % 2) return h("pre", block.replace(/^\n|^ {4}|\n$/g, "").replace(/^ {4}/gm, ""));
    return block.split(/`([^`\n]+)`/).map((part, odd) => (odd % 2 ? h("code", part) : part));
  });
}

export function notice(text, tone = "bad") {
  return text ? h("div.notice", { class: tone, role: tone === "bad" && "alert" }, prose(text)) : null;
}

export function button(label, onclick, settings = {}) {
  return h("button", { type: "button", onclick, ...settings }, label);
}

export function heading(kind, title, extras, actions) {
  return h("div.heading", h("div", h("p.kind", kind), h("div.row", h("h1", title), extras)), h("div.row", actions));
}

export function card(title, tools, ...content) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h("div.row", tools)), content);
}

export function facts(pairs) {
  const given = pairs.filter(Boolean);
  return h("dl.facts", given.map(([name, value]) => h("div", h("dt", name), h("dd", value ?? "–"))));
}

export function tabs(names, current, choose) {
  const tab = (name) => button(name, () => choose(name), { role: "tab", "aria-selected": `${name === current}` });
  return h("div.tabs", { role: "tablist" }, names.map(tab));
}

/** Headings that end in `#` are those of numbers. */
export function list(headings, rows) {
  const cell = (name) => h("th", { class: name.endsWith("#") && "number" }, name.replace(/#$/, ""));
  return h("div.scroll", h("table.list", h("thead", h("tr", headings.map(cell))), h("tbody", rows)));
}

export const countCell = (number) => h("td.number", { class: !number && "faint" }, count(number ?? 0));

export function loaded(resource, render) {
  if (resource.error) return h("div.padded", notice(resource.error));
  return resource.value === undefined ? empty("Loading…") : render(resource.value);
}

export function progress(job) {
  const { step, rows, total } = job.progress ?? {};
  const amount = rows ? ` ${count(rows)}${total ? ` of ${count(total)}` : ""} rows` : "";
  const text = step ? `${step}${amount}` : job.running ? "starting" : "waiting for its turn";
  const bar = h("progress", { max: total, "aria-label": "Progress" });
  if (total) bar.setAttribute("value", rows);
  return h("div.progress", bar, h("span", text));
}
