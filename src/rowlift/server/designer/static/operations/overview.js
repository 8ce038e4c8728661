// Throughput, and the state of each pipeline and destination.

import { address, api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { confirmed, counted, empty, sized, tabs, toast } from "../lib/widgets.js";
import { chart } from "./chart.js";
import { moment, renew, table, textCell } from "./parts.js";

const SPANS = new Map([[300, "5 minutes"], [3600, "1 hour"]]);
const SERIES = { accepted: "Accepted", delivered: "Delivered", rejected: "Rejected" };
const COUNT = ".number.narrow";
const STATES = {
  flowing: { kind: "good", label: "Flowing" },
  retrying: { kind: "warn", label: "Retrying", meaning: "Its messages wait on disk, and are sent once it takes them again." },
  paused: { kind: "bad", label: "Paused", meaning: "Its messages wait on disk. Mend its credentials or settings, and they go on by themselves, in order." },
};
const NOTHING_WAITS = "This was its last answer. Nothing waits for it, so it is tried again with the next message.";

export function overview(_, pollNow) {
  const charts = Object.entries(SERIES).map(([series, title]) => chart(series, title));
  const [store, lists] = [h(".notice.bad", { hidden: true }), h(".stack")];
  let [span] = SPANS.keys();
  const choose = (seconds) => {
    span = seconds;
    pollNow();
  };

  async function update(status, signal) {
    const history = await api("GET", "api/operations/throughput", { query: { seconds: span }, signal });
    for (const { draw } of charts) draw(history, span);
    store.hidden = !status.store_error;
    renew(store, h("b", "The store cannot be written, so messages are refused. "), status.store_error);
    renew(lists, pipelines(status), runs(status), destinations(status));
  }

  const element = h(".stack", store,
    h(".row", h("h2.grow", "Throughput"), tabs("Period", [...SPANS], span, choose)),
    h(".charts", charts.map((it) => it.element)), lists);
  return { element, update };
}

function pipelines({ pipelines, unmatched }) {
  const columns = { Pipeline: "", Takes: ".wide", State: ".state", Backlog: ".number.backlog", Processed: COUNT, Filtered: COUNT, Rejected: COUNT };
  const row = (it) => {
    if (it.every) return scheduled(it);
    const [kind, label] = it.error ? ["bad", it.running ? "Running, with an error" : "Not loaded"] : it.running ? ["good", "Running"] : ["idle", "Idle"];
    return [
      h("tr", named(it.name, it.file), textCell(it.input ?? (it.running ? "device messages" : null)), h("td", h(`span.badge.${kind}`, label), it.note && h("p.hint", it.note), saved(it)),
        backlog(it), count(it.processed), count(it.filtered), rejected(it.rejected, it.name, it.file)),
      it.error && trouble("bad", h("pre", it.error)),
      ...(it.warnings ?? []).map((warning) => trouble("warn", h("pre", warning))),
    ];
  };
  const none = empty("No pipelines yet", h("p", "Save one in ", h("code", "pipelines/"), ", or ", h("a", { href: "#/designer" }, "write it in the designer"), ". It starts at once."));
  return [
    h(".row.heading", h("h2", "Pipelines"), h("span.hint.grow", "Counts are since the server started."),
      unmatched > 0 && h("a", { href: "#/operations/rejects", "data-key": "unmatched" }, `${counted(unmatched, "message")} matched no pipeline`)),
    h(".card", pipelines.length ? table("Pipelines", columns, worstFirst(pipelines).map(row)) : none),
  ];
}

function saved({ state_bytes, open_windows }) {
  const state = state_bytes != null && h("p.hint", `${sized(state_bytes)} of state`);
  return [state, open_windows != null && h("p.hint", counted(open_windows, "open window"))];
}

function scheduled(it) {
  const [kind, label] = it.error ? ["bad", "Failing"] : ["good", it.next_run ? "Scheduled" : "Running"];
  return [
    h("tr", named(it.name, it.file), textCell(it.input),
      h("td", h(`span.badge.${kind}`, label), it.next_run && h("p.hint", "Next at ", at(it.next_run))),
      h("td.muted", { colspan: 4 }, "Its counts are under Scheduled runs.")),
    it.error && trouble("bad", h("pre", it.error)),
  ];
}

function runs({ pipelines }) {
  const columns = { Pipeline: "", Started: ".wide", Outcome: ".state", Seconds: ".number.backlog", Read: COUNT, Written: COUNT, Rejected: COUNT };
  const row = (name, run) => {
    const [kind, label] = run.error ? ["bad", "Failed"] : run.seconds == null ? ["warn", "Cut off"] : run.read ? ["good", "Done"] : ["idle", "Nothing new"];
    return h("tr", textCell(name), h("td", at(run.started)), h("td", { title: run.error }, h(`span.badge.${kind}`, label)),
      h("td.number", run.seconds?.toFixed(1) ?? "—"), count(run.read), count(run.written), count(run.rejected));
  };
  const rows = pipelines.flatMap(({ name, runs = [] }) => runs.map((run) => row(name, run)));
  return rows.length > 0 && [
    h(".row.heading", h("h2", "Scheduled runs"), h("span.hint.grow", "The last ten of each pipeline. Their rejects are in a file, as with rowlift run.")),
    h(".card", table("Scheduled runs", columns, rows)),
  ];
}

function at(seconds) {
  return moment(new Date(seconds * 1000).toISOString());
}

function destinations({ destinations }) {
  const columns = { Destination: "", Type: ".wide", State: ".state", Backlog: ".number.backlog", Delivered: COUNT, Retried: COUNT, Rejected: COUNT };
  const row = (it) => {
    const { kind, label, meaning } = STATES[it.state];
    const key = `${it.pipeline}/${it.name}/${it.id}`;
    return [
      h("tr", named(it.pipeline, it.name), textCell(it.type),
        h("td", h(`span.badge.${kind}`, label), !it.current && h("p.hint", "Left by an earlier version")),
        backlog(it), count(it.delivered), count(it.retried), rejected(it.rejected, it.pipeline, key)),
      (it.error || meaning) && trouble(meaning ? kind : "warn",
        h(".grow", h("pre", it.error), meaning && h("p.fix", it.backlog ? meaning : NOTHING_WAITS)),
        it.backlog > 0 && h("button", { "data-key": `abandon/${key}`, onclick: () => abandon(it) }, "Give up…")),
    ];
  };
  return destinations.length > 0 && [
    h(".row.heading", h("h2", "Destinations")),
    h(".card", table("Destinations", columns, worstFirst(destinations).map(row))),
  ];
}

async function abandon({ id, pipeline, name, backlog }) {
  const text = `What waits for "${name}" in "${pipeline}" (${counted(backlog, "message")}) will become rejects. You can replay or discard those later. To send them to a mended address, just edit the pipeline.`;
  if (!(await confirmed("Give up on this backlog?", text, "Make them rejects"))) return;
  await api("POST", `api/destinations/${encodeURIComponent(id)}/abandon`).then(() => toast("The backlog is becoming rejects."), toast);
}

function worstFirst(items) {
  return items.toSorted((a, b) => Boolean(b.error) - Boolean(a.error));
}

function named(name, more) {
  return h("td.clip", { title: `${name}\n${more}` }, h("b", name), h("span.muted.more", more));
}

function count(number) {
  return h(number ? "td.number" : "td.number.muted", number.toLocaleString("en"));
}

function backlog({ backlog, backlog_bytes }) {
  return backlog ? h("td.number", h("b", backlog.toLocaleString("en")), h("span.muted", ` · ${sized(backlog_bytes)}`)) : count(0);
}

function rejected(number, pipeline, key) {
  const link = { href: address("#/operations/rejects", { pipeline }), title: "Show this pipeline's rejects", "data-key": `rejects/${key}` };
  return number ? h("td.number", h("a", link, number.toLocaleString("en"))) : count(0);
}

function trouble(kind, ...content) {
  return h("tr.trouble", h("td", { colspan: 7 }, h(`.notice.row.${kind}`, content)));
}
