// The editor. The sync's YAML is the one truth: the form asks the server to change a key in it.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { link } from "../format.js";
import { button, card, empty, heading, loaded, notice, tabs } from "../parts/basics.js";
import { toast } from "../parts/dialogs.js";
import { grid } from "../parts/grid.js";
import { debounced } from "../view.js";
import { basicForm } from "./editor-form.js";

export function editorPage(view, existing) {
  const state = { name: existing ?? "", text: "", values: {}, problem: null, tab: "Basic", saved: false };
  const opened = view.resource(() => get("editor", { name: existing }));
  const draft = () => ({ name: state.name || "new_sync", text: state.text, revision: opened.value.revision });
  const columns = view.resource(() => post("editor/columns", { draft: draft(), filter: `${state.values?.filter ?? ""}` }));
  const preview = view.resource(() => settle().then(() => post("editor/preview", { draft: draft() })));
  let unsent = {};
  let checks = Promise.resolve();

  async function check() {
    const [changes, sent] = [unsent, state.text];
    unsent = {};
    const { text, values, problem } = await post("editor/check", { draft: draft(), changes });
    if (state.text !== sent) return;
    Object.assign(state, { text, problem, values: values && { ...values, ...unsent } });
    if (state.tab === "Basic" && (values?.object || values?.query)) columns.load();
  }

  /** Checks go one after another, so that each starts from the text that the last one gave. */
  const settle = () => (checks = checks.then(() => view.act(check)));
  const settleSoon = debounced(settle, 250);

  function change(changes) {
    Object.assign(unsent, changes);
    Object.assign(state.values, changes);
    if ("object" in changes || "source" in changes) columns.clear();
    settleSoon();
    view.draw();
  }

  function rename(name) {
    state.name = name.trim();
    settleSoon();
    view.draw();
  }

  async function openTab(tab) {
    await settle();
    state.tab = tab;
    view.draw();
    if (tab === "Basic") settle();
  }

  const save = () => view.act(async () => {
    state.saving = true;
    await settle();
    const { problem } = await post("editor/save", { draft: { ...draft(), name: state.name } })
      .finally(() => (state.saving = false));
    state.saved = true;
    if (problem) toast(`Saved \`${state.name}\`, but it cannot run yet. ${problem}`, "warn");
    else toast(`Saved \`${state.name}\`.`);
    location.hash = link("sync", state.name);
  });

  function showPreview() {
    preview.clear();
    preview.load().then(() => document.querySelector("#preview")?.scrollIntoView({ block: "nearest" }));
    view.draw();
  }

  opened.load().then(async () => {
    if (!opened.value) return;
    const { text, defaults, sources } = opened.value;
    state.text = text;
    if (!existing && !defaults.source) unsent = { source: Object.keys(sources)[0] };
    await settle();
    const unchanged = state.text;
    view.hasUnsavedChanges = () => !state.saved && (state.text !== unchanged || Object.keys(unsent).length > 0);
    Object.assign(state, { ready: true, tab: state.values ? "Basic" : "Advanced" });
    view.draw();
  });

  const form = basicForm(view, { state, opened, columns, change, rename, isNew: !existing });

  function yamlView() {
    const { hidden } = opened.value;
    const oninput = (event) => {
      state.text = event.target.value;
      settleSoon();
    };
    return card("Definition", h("small", "Every sync key, or a Foundry definition"), h("div.padded.stack",
      !existing && h("label.field", "Name", h("input", { value: state.name, oninput: (event) => rename(event.target.value) })),
      h("textarea.yaml", { "aria-label": "YAML", spellcheck: "false", wrap: "off", value: state.text, oninput }),
      hidden.length > 0 && notice(`Not shown, and kept as in the file: \`${hidden.join("`, `")}\`.`, "plain")));
  }

  function basicView() {
    if (state.values) return form();
    return notice("The form cannot show this text: it is unfinished, uses an alias or has Foundry's keys. Use Advanced.", "plain");
  }

  view.render = () => {
    if (!state.ready) return notice(opened.error) ?? empty("Loading…");
    const isBlank = !existing && !state.values?.object && !state.values?.query && state.tab === "Basic";
    const hasBadFilter = state.tab === "Basic" && state.values?.filter && columns.value?.problem;
    const verdict = hasBadFilter ? h("span.badge.bad", "check the filter") : h("span.badge.good", "valid");
    const rows = (found) => (found.rows.length ? grid(found) : empty("The source has no rows that fit."));
    return [
      heading(existing ? "Edit sync" : "New sync", state.name || "Unnamed", null, null),
      tabs(["Basic", "Advanced"], state.tab, openTab),
      h("div", { id: state.tab }, state.tab === "Basic" ? basicView() : yamlView()),
      Boolean(preview.busy || preview.value || preview.error)
        && h("div", { id: "preview" }, card("Preview", h("small", "The first rows, as the table would hold them"), loaded(preview, rows))),
      h("div.card.actions",
        h("div", isBlank ? h("small", "Choose an object to read.") : notice(state.problem) ?? verdict),
        h("a.button", { href: existing ? link("sync", existing) : "#/" }, "Cancel"),
        button("Preview rows", showPreview, { disabled: preview.busy }),
        button(state.saving ? "Saving…" : "Save", save, { class: "primary", disabled: !state.name || state.saving })),
    ];
  };
}
