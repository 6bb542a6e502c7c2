// How syncs feed each other: sources on the left, and each sync to the right of all that it needs.

import { h } from "../dom.js";
import { link } from "../format.js";
import { stateOf, toneOf } from "./basics.js";

const WIDTH = 150;
const HEIGHT = 30;
const COLUMN = 196;
const ROW = 40;
const LONGEST_LABEL = 17;

export function graph(syncs) {
  const nodes = laidOut(syncs);
  const width = Math.max(...nodes.map((node) => node.x)) + WIDTH + 2;
  const height = Math.max(...nodes.map((node) => node.y)) + HEIGHT + 2;
  return h("div.graph", h("svg", { width, height, viewBox: `-1 -1 ${width} ${height}` },
    nodes.map((node) => node.inputs.map((input) => edge(input, node))),
    nodes.map(box)));
}

function laidOut(syncs) {
  const nodes = new Map(syncs.map((sync) => [sync.sync, { label: sync.sync, sync }]));
  const sources = new Map();
  for (const node of nodes.values()) {
    const { needs, source } = node.sync;
    node.inputs = needs.map((need) => nodes.get(need)).filter(Boolean);
    if (node.inputs.length) continue;
    if (!sources.has(source)) sources.set(source, { label: source, inputs: [] });
    node.inputs = [sources.get(source)];
  }
  const depth = (node) => (node.depth ??= Math.max(-1, ...node.inputs.map(depth)) + 1);
  const all = [...sources.values(), ...nodes.values()];
  const columns = [];
  for (const node of all) (columns[depth(node)] ??= []).push(node);
  // Each node stands as near to the first that feeds it as those above it allow.
  const wanted = (node) => (node.inputs.length ? Math.min(...node.inputs.map((input) => input.y)) : 0);
  columns.forEach((column, index) => {
    let free = 0;
    for (const node of column.sort((a, b) => wanted(a) - wanted(b))) {
      Object.assign(node, { x: index * COLUMN, y: Math.max(free, wanted(node)) });
      free = node.y + ROW;
    }
  });
  for (const source of sources.values()) {
    const fed = columns[1].filter((node) => node.inputs[0] === source);
    source.y = fed[Math.min(2, Math.floor((fed.length - 1) / 2))].y;
  }
  return all;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const middle = (x1 + x2) / 2;
  return h("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4` });
}

function box({ label, sync, x, y }) {
  const shown = label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
  const onclick = sync && (() => (location.hash = link("sync", label)));
  return h("g", { transform: `translate(${x} ${y})`, class: sync ? toneOf(stateOf(sync)) : "source", onclick },
    h("title", sync ? `${label}: ${stateOf(sync)}` : `The source ${label}`),
    h("rect.box", { width: WIDTH, height: HEIGHT, rx: sync ? 6 : HEIGHT / 2 }),
    sync && h("rect.dot", { x: 10, y: 11, width: 8, height: 8, rx: 4 }),
    h("text", { x: sync ? 25 : 16, y: 19.5 }, shown));
}
