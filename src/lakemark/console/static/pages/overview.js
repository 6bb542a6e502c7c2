// Every sync at a glance.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count, link, moment, nextRun, plural, span } from "../format.js";
import { badge, button, card, empty, heading, list, notice, progress, stateOf } from "../parts/basics.js";
import { bars, runChart } from "../parts/chart.js";
import { graph } from "../parts/graph.js";
import { pager } from "../parts/grid.js";

const PAGE_SYNCS = 50;
const CHART_RUNS = 60;
const MOST_IN_GRAPH = 60;
const GROUPS = {
  Syncs: { fits: () => true },
  Running: { fits: (sync) => sync.job, tone: "busy" },
  Failed: { fits: (sync) => sync.status === "failed", tone: "bad" },
  Late: { fits: (sync) => sync.late, tone: "warn" },
  "Awaiting activation": { fits: (sync) => sync.waiting, tone: "warn" },
};

export function overviewPage(view) {
  const overview = view.resource(() => get("overview"));
  const state = { group: "Syncs", search: "", start: 0 };
  const isBusy = () => overview.value?.syncs.some((sync) => sync.job || sync.status === "loading");
  view.repeat(overview.load, () => (isBusy() ? 700 : 3000));

  function show(changes) {
    Object.assign(state, { start: 0 }, changes);
    view.draw();
  }

  const run = (name) => view.act(() => post("sync/run", { name }).then(overview.load));

  function tile([name, { fits, tone }]) {
    const number = overview.value.syncs.filter(fits).length;
    return button([h("strong", count(number)), h("span", name)], () => show({ group: name }),
      { class: `tile ${number && tone ? tone : ""}`, "aria-pressed": `${state.group === name}` });
  }

  function line(sync) {
    const origin = `${sync.source} · ${sync.object ?? "query"}`;
    return h("tr",
      h("td", h("a.name", { href: link("sync", sync.sync) }, sync.sync), h("small.clipped", origin)),
      h("td", h("div.row", badge(stateOf(sync)), sync.job?.running && progress(sync.job)),
        !sync.job && sync.error && h("small.clipped", { title: sync.error }, reason(sync.error))),
      h("td", h("a", { href: link("table", sync.table) }, sync.table),
        sync.waiting > 0 && h("small", `${plural(sync.waiting, "request")} waiting`)),
      h("td.number", sync.rows === undefined ? "" : count(sync.rows)),
      h("td.number", { class: sync.late && "late" }, sync.lag == null ? "–" : span(sync.lag)),
      h("td", { title: sync.next_run && moment(sync.next_run) },
        h("span.clipped", nextRun(sync, overview.value.now)), sync.schedule && h("small", sync.schedule)),
      h("td.spark", bars(runsOf(sync), "seconds", 16, "Duration of recent runs")),
      h("td.number", button("Run", () => run(sync.sync),
        { class: "small", disabled: Boolean(sync.job), "aria-label": `Run ${sync.sync}` })));
  }

  view.render = () => {
    if (!overview.value) return notice(overview.error) ?? empty("Loading…");
    const { project, problem, editable, syncs } = overview.value;
    const search = state.search.trim().toLowerCase();
    const found = syncs.filter(GROUPS[state.group].fits).filter((sync) =>
      [sync.sync, sync.table, sync.source, sync.object].some((text) => text?.toLowerCase().includes(search)));
    const start = state.start < found.length ? state.start : 0;
    const page = found.slice(start, start + PAGE_SYNCS);
    const runs = found.flatMap(runsOf).sort((a, b) => a.started - b.started).slice(-CHART_RUNS);
    const drawn = forGraph(found, syncs);
    const searchBox = h("input", {
      type: "search", placeholder: "Search syncs", "aria-label": "Search syncs",
      oninput: (event) => show({ search: event.target.value }),
    });
    return [
      heading("Project", project, null, editable && h("a.button.primary", { href: "#/new" }, "New sync")),
      notice(overview.error),
      notice(problem && `The file has a mistake, so its last good version stays in use.\n${problem}`, "warn"),
      h("div.tiles", Object.entries(GROUPS).map(tile)),
      h("div.halves",
        card("Recent runs", null, runChart(runs)),
        card("How syncs feed each other",
          found.some((sync) => !drawn.includes(sync)) && h("small", `${drawn.length} shown; search for others`),
          drawn.length ? graph(drawn) : empty("Nothing to show."))),
      card("Syncs", searchBox,
        page.length
          ? list(["Sync", "State", "Table", "Rows#", "Lag#", "Next run", "Recent runs", ""], page.map(line))
          : empty(syncs.length ? "No sync fits." : "This project has no syncs yet."),
        pager(start, page.length, start + PAGE_SYNCS < found.length, (start) => show({ start }), PAGE_SYNCS)),
    ];
  };
}

const reason = (error) => error.replace(/^`[^`]*` failed: /, "").replaceAll("`", "");

function runsOf({ sync, recent }) {
  return recent.map(([started, status, read, seconds]) => ({ sync, started: Date.parse(started), status, read, seconds }));
}

/** The syncs found and their neighbours. If they are too many, those with neighbours come first. */
function forGraph(found, all) {
  const names = new Set(found.map((sync) => sync.sync));
  const linked = new Set();
  for (const { sync, needs } of all) {
    for (const need of needs) if (names.has(sync) || names.has(need)) linked.add(need).add(sync);
  }
  const chosen = new Set([...new Set([...linked, ...names])].slice(0, MOST_IN_GRAPH));
  return all.filter((sync) => chosen.has(sync.sync));
}
