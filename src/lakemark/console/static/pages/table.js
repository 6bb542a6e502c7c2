// One table: inbound, active and change log side by side, one key's history, and its requests.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count, link, moment, plural } from "../format.js";
import { badge, button, card, countCell, empty, facts, heading, list, loaded, notice } from "../parts/basics.js";
import { ask, choice, toast } from "../parts/dialogs.js";
import { grid, pager } from "../parts/grid.js";

const REQUEST_HEADINGS = ["Request#", "Kind", "Status", "When", "Of", "Rows#", "Inserted#", "Updated#", "Deleted#"];

export function tablePage(view, name) {
  const state = { limit: 20, request: null, key: null, wide: null };
  const table = view.resource(() => get("table", { name, limit: state.limit }));
  const history = view.resource(() => get("table/history", { name, key: JSON.stringify(state.key) }));
  const shownRequest = () => state.request ?? table.value.latest_logged ?? 0;
  const parts = Object.fromEntries(["inbound", "active", "changes", "errors"].map((part) => [
    part,
    view.resource(async (start = 0) => ({ start, ...await get("table/rows", { name, part, start, request: shownRequest() }) })),
  ]));

  // Rows are read again only when a request has come, so that an open page costs a large table nothing.
  async function refresh() {
    const stamp = () => JSON.stringify([table.value?.requests[0], table.value?.columns]);
    const before = stamp();
    await table.load();
    if (stamp() === before || !table.value.columns) return;
    for (const part of Object.values(parts)) part.load();
    if (state.key) history.load();
  }
  view.repeat(refresh, () => 3000);

  function pick(key) {
    state.key = key;
    history.clear();
    history.load().then(() => document.querySelector("#history")?.scrollIntoView({ block: "nearest" }));
    view.draw();
  }

  function showChanges(request) {
    state.request = request;
    parts.changes.clear();
    parts.changes.load();
    view.draw();
    document.querySelector(".panels").scrollIntoView({ block: "nearest" });
  }

  const activate = () => ask({
    title: `Activate ${plural(table.value.waiting, "request")}`,
    content: [
      h("p", "The inbound records are folded into the table by key, and what changes is logged."),
      choice("each", "Log each request on its own", "Otherwise the sync's setting decides; by default they are one."),
    ],
    verb: "Activate",
    action: async ({ each }) => {
      const done = await post("table/activate", { name, each: each ? true : null });
      toast(done.length ? `Activated as request ${done.map((info) => info.request).join(", ")}.` : "Nothing was waiting.");
      state.request = null;
      await refresh();
    },
  });

  const rollBack = (request) => view.act(async () => {
    const undone = await get("table/rollback", { name, request });
    const lost = undone.flatMap((info) => info.lost_files);
    ask({
      title: `Roll back request ${request}`,
      content: [
        h("p", `This undoes ${plural(undone.length, "request")} and puts the watermarks back, so the next run reads these changes again.`),
        ...(lost.length ? [h("p", `These files are gone or overwritten, and would have to be sent again: ${lost.join(", ")}.`)] : []),
        h("div.card.preview", list(REQUEST_HEADINGS, undone.map((info) => h("tr", requestCells(info))))),
      ],
      verb: "Roll back",
      danger: true,
      action: async () => {
        const done = await post("table/rollback", { name, request, previewed: undone.map((info) => info.request) });
        toast(`Rolled back as request ${done.request}.`);
        state.request = null;
        await refresh();
      },
    });
  });

  function rowsOf(part, nothing, omit = []) {
    const { key } = table.value;
    return loaded(parts[part], (page) => page.rows.length
      ? [
        grid(page, { key, omit, pick: key.length && part !== "errors" && pick, picked: state.key }),
        pager(page.start, page.rows.length, page.more, parts[part].load),
      ]
      : empty(nothing));
  }

  function panel(part, title, note, content) {
    const isWide = state.wide === part;
    const toggle = () => {
      state.wide = isWide ? null : part;
      view.draw();
    };
    if (state.wide && !isWide) return null;
    const widen = button(isWide ? "Side by side" : "Widen", toggle, { class: "small quiet" });
    return h("div", { class: parts[part].value?.rows.length === 0 && "vacant" }, card(title, [h("small", note), widen], content));
  }

  function panels({ key, rows, waiting }) {
    const request = shownRequest();
    return h("div.panels",
      key.length > 0 && panel("inbound", "Inbound", waiting > 0 && plural(waiting, "request"),
        rowsOf("inbound", "Nothing waits for activation.", ["_record"])),
      panel("active", "Active", plural(rows, "row"), rowsOf("active", "The table is empty.")),
      panel("changes", "Change log", request > 0 && `request ${request}`,
        rowsOf("changes", "The log holds no images of this request.", ["_request", "_record"])));
  }

  function keyHistory({ key }) {
    const onsubmit = (event) => {
      event.preventDefault();
      pick(Object.fromEntries(new FormData(event.target)));
    };
    const input = (column) => h("input.code", { name: column, placeholder: column, "aria-label": column, value: state.key?.[column] ?? "" });
    const versions = (found) => found.rows.length
      ? [
        grid(found, { key }),
        found.rows.at(-1).at(-1) !== null && h("footer.pager", "The row was deleted at the last _valid_to."),
        found.more && h("footer.pager", "Only the latest versions are shown."),
      ]
      : empty("The table has never held this key.");
    return h("div", { id: "history" }, card("History of one key",
      h("form.row", { onsubmit }, key.map(input), h("button.small", "Show history")),
      state.key ? loaded(history, versions) : empty("Click a row above, or type its key.")));
  }

  function requestList({ key, requests, more }) {
    const line = (info) => h("tr", { class: info.request === shownRequest() && "picked" }, requestCells(info),
      h("td", h("div.row.end",
        (info.kind === "load") !== key.length > 0 && button("Changes", () => showChanges(info.request), { class: "small quiet" }),
        button("Roll back…", () => rollBack(info.request), {
          class: "small",
          disabled: info.kind === "rollback" || info.status === "rolled_back",
          "aria-label": `Roll back request ${info.request}`,
        }))));
    const showMore = () => {
      state.limit *= 5;
      table.load();
    };
    return card("Requests", null, list([...REQUEST_HEADINGS, ""], requests.map(line)),
      more && h("footer.pager", button("Show older requests", showMore, { class: "small" })));
  }

  view.render = () => {
    const value = table.value;
    if (!value) return notice(table.error) ?? empty("Loading…");
    const feeders = value.syncs.map((sync, index) => [index > 0 && ", ", h("a", { href: link("sync", sync) }, sync)]);
    return [
      heading("Table", value.name, value.waiting > 0 && badge("waiting"),
        value.key.length > 0 && button("Activate…", activate, { class: "primary", disabled: !value.waiting })),
      notice(table.error),
      value.columns
        ? [
          h("div.card", facts([
            ["Rows", count(value.rows)], ["Columns", value.columns], ["Mode", value.mode],
            ["Key", value.key.join(", ") || null], ["Fed by", feeders.length ? feeders : null],
          ])),
          panels(value),
          value.key.length > 0 && keyHistory(value),
          parts.errors.value?.rows.length > 0
            && card("Error stack", h("small", "Correct these with ", h("code", `lakemark errors ${value.name}`)), rowsOf("errors")),
          requestList(value),
        ]
        : h("div.card", empty(["This table has not been loaded yet. Run ", feeders, " first."])),
    ];
  };
}

function requestCells(info) {
  const covered = info.covers.length > 4 ? `${info.covers[0]} … ${info.covers.at(-1)}` : info.covers.join(", ");
  return [
    h("td.number", info.request),
    h("td", info.kind),
    h("td", badge(info.status)),
    h("td", moment(info.at)),
    h("td", info.sync ?? (covered && `request ${covered}`)),
    [info.rows, info.inserted, info.updated, info.deleted].map(countCell),
  ];
}
