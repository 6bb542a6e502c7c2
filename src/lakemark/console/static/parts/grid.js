// Rows of a table. Values arrive as text and are shown as they are.

import { h } from "../dom.js";
import { count } from "../format.js";
import { button } from "./basics.js";

const PAGE_ROWS = 50;
const MODES = {
  N: ["new", "good"], X: ["before", "plain"], "": ["after", "busy"],
  R: ["deleted", "bad"], D: ["delete", "bad"], A: ["add", "good"],
};

/** `pick` gets the `key` values of a row that is clicked. Columns named in `omit` are left out. */
export function grid({ columns, rows, changed }, { key = [], omit = [], pick, picked } = {}) {
  const names = columns.map((column) => column.name);
  const shown = [...names.keys()].filter((index) => !omit.includes(names[index]));
  const head = ({ name, type, numeric }) =>
    h("th", { class: numeric && "number" }, h("span", { class: key.includes(name) && "key" }, name), h("small", type));
  const line = (row, position) => {
    const values = Object.fromEntries(key.map((name) => [name, row[names.indexOf(name)]]));
    const isPicked = picked && key.every((name) => picked[name] === values[name]);
    const picking = pick && {
      tabindex: 0,
      onclick: () => getSelection().isCollapsed && pick(values),
      onkeydown: (event) => { if (event.key === "Enter") pick(values); },
    };
    return h("tr", { ...picking, class: isPicked && "picked" },
      shown.map((index) => cell(columns[index], row[index], changed[position]?.includes(index))));
  };
  return h("div.scroll.grid", h("table",
    h("thead", h("tr", shown.map((index) => head(columns[index])))),
    h("tbody", rows.map(line))));
}

function cell(column, value, isChanged) {
  if (column.name === "_mode" && Object.hasOwn(MODES, value ?? "")) {
    const [word, tone] = MODES[value ?? ""];
    return h("td", h("span.badge", { class: tone, title: `Record mode "${value ?? ""}"` }, word));
  }
  const text = value ?? h("span.null", "NULL");
  return h("td", { class: column.numeric && "number", title: value?.length > 40 && value },
    isChanged ? h("mark", text) : text);
}

export function pager(start, shown, more, go, size = PAGE_ROWS) {
  if (!start && !more) return null;
  return h("footer.pager",
    h("span", `${count(start + 1)}–${count(start + shown)}`),
    button("Previous", () => go(start - size), { class: "small", disabled: !start }),
    button("Next", () => go(start + size), { class: "small", disabled: !more }));
}
