// The editor's Basic view.

import { get } from "../api.js";
import { h } from "../dom.js";
import { card, empty, notice, prose } from "../parts/basics.js";
import { debounced } from "../view.js";

const MOST_COLUMNS_SHOWN = 300;
const KINDS = {
  table: "Table or view", infoprovider: "BW InfoProvider", bex: "BEx query", slt: "SLT queue",
  extractor: "Extractor", odata: "OData service", function: "Function", data_model: "Data model",
};
const INCREMENTS = {
  field: "One field that rises with each change",
  any: "Any of several fields",
  concat: "Several fields taken as one, such as date and time",
  expression: "An SQL expression",
  twin: "The change time of a twin table",
  change_documents: "Change documents (CDHDR, CDPOS)",
  request: "Finished requests",
  delta: "The source's own delta",
  window: "A query with %loadstartpoint%",
};
const INCREMENT_FIELDS = {
  fields: ["Fields", "updated_at"],
  sql: ["Expression", "coalesce(changed, created)"],
  table: ["Twin table", "VBAK"],
  mapping: ["Mapping", "VBAP-VBELN=VBAK-VBELN"],
  object_class: ["Object class", "VERKBELEG"],
  overlap: ["Overlap", "15m"],
  start: ["First load starts at", "the beginning"],
};

const names = (value) => (Array.isArray(value) ? value : `${value ?? ""}`.split(",")).map((name) => `${name}`.trim()).filter(Boolean);
const asText = (value) => (Array.isArray(value) ? value.join(", ") : value ?? "");
const same = (a, b) => a.toLowerCase() === b.toLowerCase();

function field(label, control, hint) {
  control.setAttribute("aria-label", label);
  return h("label.field", label, control, hint && h("small", hint));
}

function input(value, onchange, settings) {
  const oninput = (event) => onchange(event.target.value);
  return h("input", { value: asText(value), autocomplete: "off", spellcheck: "false", oninput, ...settings });
}

function select(options, value, onchange) {
  const all = Object.entries(Object.hasOwn(options, value) ? options : { ...options, [value]: value });
  return h("select", { value, onchange: (event) => onchange(event.target.value) },
    all.map(([value, label]) => h("option", { value }, label)));
}

function suggestions(id, items) {
  return h("datalist", { id }, items.map(({ name, label, type }) => h("option", { value: name }, label || type)));
}

/** Returns the function that draws the form. */
export function basicForm(view, { state, opened, columns, change, rename, isNew }) {
  let search = "";
  const setting = (key) => state.values[key] ?? opened.value.defaults[key];
  const source = () => opened.value.sources[setting("source")] ?? { kinds: {}, contexts: [] };
  const kind = () => setting("kind") ?? "table";
  const objects = view.resource(() => get("editor/objects", {
    source: setting("source"), kind: kind(), context: setting("context"), typed: state.values.object ?? "",
  }));
  const suggestSoon = debounced(objects.load, 250);

  function text(key, label, placeholder, hint, parse = (typed) => typed.trim()) {
    const onchange = (typed) => change({ [key]: typed.trim() ? parse(typed) : null });
    return field(label, input(state.values[key], onchange, { placeholder: asText(opened.value.defaults[key]) || placeholder }), hint);
  }

  function reading() {
    const { type, kinds, contexts } = source();
    const sources = Object.entries(opened.value.sources).map(([name, { type }]) => [name, `${name} (${type})`]);
    const choose = (changes) => {
      objects.clear();
      change(changes);
    };
    const typeObject = (object) => {
      change({ object: object.trim() || null });
      suggestSoon();
    };
    return card("What to read", null, h("div.fields",
      isNew && field("Name", input(state.name, rename, { placeholder: "sales_orders", autofocus: true })),
      field("Source", select(Object.fromEntries(sources), setting("source") ?? "", (source) => choose({ source, kind: null, context: null }))),
      field("Kind", select(Object.fromEntries(Object.keys(kinds).map((kind) => [kind, KINDS[kind]])), kind(), (kind) => choose({ kind }))),
      type === "sap" && field("Context",
        input(setting("context"), (context) => choose({ context: context.trim() || null }), { list: "contexts", placeholder: "This system" })),
      state.values.query
        ? h("div.whole", notice("This sync reads a `query`. Change it under Advanced.", "plain"))
        : h("div.whole", field("Object",
          input(state.values.object, typeObject, { list: "objects", class: "code", placeholder: "Type to see suggestions", onfocus: suggestSoon }),
          objects.error)),
      h("div.whole.stack",
        field("Filter", input(state.values.filter, (filter) => change({ filter: filter.trim() || null }),
          { class: "code", placeholder: "PRICE=500:650;CUSTOMER=A,B", "aria-invalid": `${Boolean(filterProblem())}` }),
        prose("`;` joins conditions, `,` lists values, `:` makes a range and `*` is a wildcard. A week ago is `[ADDDAY([TODAY], -7)]`.")),
        notice(filterProblem())),
      suggestions("objects", objects.value ?? []),
      suggestions("contexts", contexts.map((name) => ({ name })))));
  }

  const filterProblem = () => state.values.filter && !columns.error && columns.value?.problem;

  function increment() {
    const written = setting("incremental");
    const current = typeof written === "string" ? { fields: [written] } : written ?? {};
    const type = written ? current.type ?? "field" : "";
    const keysOf = (type) => opened.value.increment_keys[type]?.flat() ?? [];
    const write = (type, values) => {
      const kept = Object.entries(values).filter(([key, value]) => keysOf(type).includes(key) && value?.length);
      const isShort = type === "field" && kept.length === 1 && names(values.fields).length === 1;
      change({ incremental: isShort ? names(values.fields)[0] : type ? { type, ...Object.fromEntries(kept) } : null });
    };
    const part = (key) => {
      const [label, placeholder] = INCREMENT_FIELDS[key];
      const onchange = (typed) => write(type, { ...current, [key]: key === "fields" ? names(typed) : typed.trim() });
      return field(label, input(current[key], onchange, { id: key, placeholder, list: key === "fields" && type !== "twin" && "columns" }));
    };
    const offered = source().kinds[kind()] ?? [];
    const byDefault = ["files", "lake"].includes(source().type) ? "Default: what is new or changed" : "None: read everything";
    const options = { "": byDefault, ...Object.fromEntries(offered.map((type) => [type, INCREMENTS[type]])) };
    return card("How changes are found", null, h("div.fields",
      h("div.whole", field("Increment", select(options, type, (type) => write(type, current)),
        !offered.length && "This kind is always read in full.")),
      keysOf(type).filter((key) => key in INCREMENT_FIELDS).map(part),
      suggestions("columns", columns.value?.columns ?? [])));
  }

  function target() {
    const modes = { "": "Default", merge: "merge: one row for each key", append: "append: add rows", snapshot: "snapshot: replace all" };
    return card("Table and schedule", null, h("div.fields",
      text("table", "Table", state.name || "The sync's name"),
      field("Mode", select(modes, setting("mode") ?? "", (mode) => change({ mode: mode || null }))),
      text("key", "Key", asText(columns.value?.key) || "The source's primary key", null, names),
      text("schedule", "Schedule", "None", `15m, or cron in ${opened.value.time_zone}`),
      text("after", "After", "None", "Syncs that must succeed first", names),
      text("max_lag", "Late after", "Never", "A lag such as 2h")));
  }

  function dropping() {
    const dropped = names(setting("drop_columns"));
    const key = names(state.values.key ?? columns.value?.key);
    const toggle = (name, isDropped) => {
      const others = dropped.filter((other) => !same(other, name));
      const next = isDropped ? [...others, name] : others;
      change({ drop_columns: next.length || opened.value.defaults.drop_columns ? next : null });
    };
    const line = ({ name, type, native, label }) => {
      const checked = dropped.some((other) => same(other, name));
      const isKey = key.some((other) => same(other, name));
      return h("label", { class: checked && "dropped" },
        h("input", { type: "checkbox", "aria-label": `Drop ${name}`, checked, disabled: isKey && !checked, onchange: (event) => toggle(name, event.target.checked) }),
        h("span.code", name), isKey && h("span.badge.plain", "key"), h("small.clipped", label), h("small.type", native || type));
    };
    const found = columns.value?.columns.filter((column) => Object.values(column).join(" ").toLowerCase().includes(search));
    const searchBox = h("input", {
      type: "search", placeholder: "Name or type", "aria-label": "Search columns",
      oninput: (event) => {
        search = event.target.value.trim().toLowerCase();
        view.draw();
      },
    });
    const waiting = state.values.object || state.values.query ? "Asking the source…" : "Choose an object to see its columns.";
    return card("Columns to drop", [dropped.length > 0 && h("small", `${dropped.length} dropped`), searchBox],
      columns.error && h("div.padded", notice(columns.error, "warn")),
      found?.length ? h("div.columns", found.slice(0, MOST_COLUMNS_SHOWN).map(line)) : !columns.error && empty(found ? "No column fits." : waiting),
      found?.length > MOST_COLUMNS_SHOWN && h("footer.pager", "Search to see the other columns."));
  }

  return () => h("div.form", h("div.stack", reading(), increment(), target()), dropping());
}
