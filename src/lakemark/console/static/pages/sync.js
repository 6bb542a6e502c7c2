// One sync: running it, its runs, its plan and its watermark.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count, duration, link, moment, nextRun, span } from "../format.js";
import {
  badge, button, card, countCell, empty, facts, heading, list, loaded, notice, progress, stateOf, tabs,
} from "../parts/basics.js";
import { runChart } from "../parts/chart.js";
import { ask, choice, toast } from "../parts/dialogs.js";

export function syncPage(view, name) {
  const state = { tab: "Runs", limit: 30, opened: null };
  const sync = view.resource(() => get("sync", { name, limit: state.limit }));
  const log = view.resource(() => get("sync/log", { name, started: state.opened, limit: state.limit }));
  const plan = view.resource(() => get("sync/plan", { name }));
  const marks = view.resource(() => get("sync/watermarks", { name }));
  const loadTab = () => ({ Plan: plan, Watermarks: marks })[state.tab]?.load();

  async function refresh() {
    const before = sync.value?.watermark;
    await sync.load();
    if (sync.value?.watermark !== before) await loadTab();
  }
  view.repeat(refresh, () => (sync.value?.job ? 300 : 3000));

  function openTab(tab) {
    state.tab = tab;
    plan.clear();
    loadTab();
    view.draw();
  }

  function openRun({ started }) {
    state.opened = state.opened === started ? null : started;
    log.clear();
    if (state.opened) log.load();
    view.draw();
  }

  const send = (path, body) => post(path, { name, ...body }).then(refresh);

  const runWithOptions = () => ask({
    title: `Run ${name}`,
    content: [
      choice("full", "Read everything", "Ignores the watermark and replaces this sync's rows."),
      choice("deletes", "Allow a mass delete", "Confirms deleting more rows than max_deleted allows."),
    ],
    verb: "Run",
    action: ({ full, deletes }) => send("sync/run", { full: Boolean(full), allow_deletes: Boolean(deletes) }),
  });

  function setWatermark() {
    const { fields, watermark } = sync.value;
    const several = fields.length > 1;
    const input = (label) => h("label.field", label, h("input.code", {
      name: label, required: true, value: several ? "" : watermark ?? "", placeholder: "2024-01-31 00:00:00",
    }));
    ask({
      title: "Set the watermark",
      content: [
        h("p", "The next run reads from this value. Moving it forward skips the changes in between."),
        (several ? fields : ["Value"]).map(input),
      ],
      verb: "Set watermark",
      action: async (values) => {
        await send("sync/watermark/set", { value: several ? values : values.Value });
        toast("The watermark is set.");
        marks.load();
      },
    });
  }

  const resetWatermark = () => ask({
    title: "Reset the watermark",
    content: h("p", "The next run reads everything and replaces this sync's rows."),
    verb: "Reset watermark",
    danger: true,
    action: async () => {
      await send("sync/watermark/reset");
      toast("The watermark is reset.");
      marks.load();
    },
  });

  function runLines(run) {
    const isOpen = state.opened === run.started;
    const details = () => h("tr.details", h("td", { colspan: 9 }, h("div.stack",
      notice(run.error),
      run.warnings.map((warning) => notice(warning, "warn")),
      loaded(log, ({ log }) => log.length
        ? h("pre.log", log.join("\n"))
        : notice("This run logged nothing. `log: debug` says more.", "plain")))));
    return [
      h("tr.clickable", { onclick: () => openRun(run) },
        h("td", button(moment(run.started), null, { class: "disclosure", "aria-expanded": `${isOpen}` })),
        h("td", h("div.row", badge(run.status), run.warnings.length > 0 && h("span.badge.warn", "warning"))),
        [run.read, run.inserted, run.updated, run.deleted].map(countCell),
        h("td.number", duration(run.seconds)),
        h("td.number", run.request),
        h("td.code", run.watermark)),
      isOpen && details(),
    ];
  }

  function runsTab({ runs, more }) {
    if (!runs.length) return card("Runs", null, empty("This sync has not run yet."));
    const showMore = () => {
      state.limit = Math.min(1000, state.limit * 3);
      sync.load();
    };
    const headings = ["Started", "Status", "Read#", "Inserted#", "Updated#", "Deleted#", "Duration#", "Request#", "Watermark"];
    return card("Runs", null, runChart(runs.slice(0, 90).reverse()), list(headings, runs.flatMap(runLines)),
      more && h("footer.pager", button("Show older runs", showMore, { class: "small" })));
  }

  const planTab = () => card("The next run", h("small", "Planning changes nothing."), loaded(plan, planDetails));

  function watermarksTab() {
    const tools = [button("Set…", setWatermark, { class: "small" }), button("Reset…", resetWatermark, { class: "small" })];
    return card("Watermark history", tools, loaded(marks, watermarkList));
  }

  view.render = () => {
    const value = sync.value;
    if (!value) return notice(sync.error) ?? empty("Loading…");
    const actions = [
      value.editable && h("a.button", { href: link("edit", value.sync) }, "Edit"),
      button("Run with options…", runWithOptions, { disabled: Boolean(value.job) }),
      value.job
        ? button("Stop", () => view.act(() => send("sync/stop")), { id: "stop", class: "danger" })
        : button("Run now", () => view.act(() => send("sync/run")), { id: "run", class: "primary" }),
    ];
    return [
      heading("Sync", value.sync, [badge(stateOf(value)), value.job && progress(value.job)], actions),
      notice(sync.error),
      !value.job && notice(value.error, value.status === "failed" ? "bad" : "warn"),
      summary(value),
      tabs(["Runs", "Plan", "Watermarks"], state.tab, openTab),
      { Runs: runsTab, Plan: planTab, Watermarks: watermarksTab }[state.tab](value),
    ];
  };
}

function summary(sync) {
  const links = (names) => names.map((name, index) => [index > 0 && ", ", h("a", { href: link("sync", name) }, name)]);
  const zone = /[ @]\S*[ y]/.test(sync.schedule) ? ` (${sync.time_zone})` : "";
  return h("div.card", facts([
    ["Reads", `${sync.source} · ${sync.object ?? "query"}`],
    ["Table", h("a", { href: link("table", sync.table) }, sync.table)],
    ["Rows", count(sync.rows)],
    ["Watermark", sync.watermark && h("span.code", sync.watermark)],
    ["Lag", sync.lag == null ? null : h("span", { class: sync.late && "late" }, span(sync.lag))],
    ["Next run", [nextRun(sync, sync.now), sync.schedule && h("small", sync.schedule + zone)]],
    sync.next_activation && ["Next activation", moment(sync.next_activation)],
    sync.needs.length && ["Needs", links(sync.needs)],
    sync.followers.length && ["Feeds", links(sync.followers)],
    sync.diverted && ["Error stack", count(sync.diverted)],
  ]));
}

function planDetails({ action, reason, mode, key, window, queries, writes, warnings }) {
  return [
    facts([["Action", action], reason && ["Because", reason], ["Mode", mode], ["Key", key.join(", ") || null], ["Window", window]]),
    h("div.padded.stack.ruled",
      warnings.map((warning) => notice(warning, "warn")),
      h("h3", "Reads"), queries.map((query) => h("pre.log", query)),
      h("h3", "Writes"), h("ul", writes.map((write) => h("li", write)))),
  ];
}

function watermarkList(entries) {
  if (!entries.length) return empty("This sync has no watermark yet.");
  return list(["When", "Cause", "Watermark", "Read from", "Request#"], entries.map((entry) => h("tr",
    h("td", moment(entry.at)),
    h("td", h("span.badge", { class: entry.cause === "load" ? "plain" : "warn" }, entry.cause)),
    h("td.code", entry.watermark ?? "–"),
    h("td.code", entry.window_start ?? "–"),
    h("td.number", entry.request))));
}
