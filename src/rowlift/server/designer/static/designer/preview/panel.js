// The right pane: the sample as the selected step leaves it.

import { betweenClicks, fill, h, refill } from "../../lib/dom.js";
import { counted, empty, errorNotice, iconButton, select, tabs } from "../../lib/widgets.js";
import { addField } from "../adding.js";
import { sampleButtons } from "../dialogs/samples.js";
import { INPUT, OUTPUT } from "../session.js";
import { grid } from "./grid.js";
import { cellDetail, rawList } from "./raw.js";
import { passing, received, tableOf } from "./table.js";

/** A browser takes minutes to lay out a table of all the cells of a wide sample. */
const CELLS_A_PAGE = 6000;
const FEWEST_ROWS_A_PAGE = 10;
const SHOWN = {
  all: () => true,
  changed: (line) => line.changed.size > 0,
  filtered: (line) => line.outcome === "filtered",
  rejected: (line) => line.outcome === "rejected",
};

export function previewPanel(session, refresh) {
  const [bar, notices, body] = [h("header.bar.row"), h(".notices"), h(".records")];
  const detail = h(".detail", { hidden: true });
  const element = h("section.preview", { "aria-label": "Preview" }, bar, notices, body, detail);
  const chosen = { layout: "grid", shown: "all", side: "delivered", start: 0 };
  const choose = (key) => (value) => {
    chosen[key] = value;
    cell = null;
    render();
  };
  let drawn = [];
  /** The selected cell, which outlasts a new preview of the same step. */
  let cell = null;

  function update() {
    element.ariaBusy = session.previewing;
    const state = [session.view, session.selected, session.syntaxError, session.sample?.label];
    if (state.some((it, index) => it !== drawn[index])) render();
    drawn = state;
  }

  function render() {
    const { view, selected, error } = session;
    const number = Math.min(selected, (view?.steps.length ?? 0) - 1);
    const step = view?.steps[number];
    const reached = selected === OUTPUT ? !error : number === selected;
    detail.hidden = true;
    body.classList.toggle("stale", Boolean(session.syntaxError) || (!reached && Boolean(error)));
    fill(notices, error && failure(session, error), step && warnings(view, step, selected));
    const again = iconButton("refresh", "Run the preview again (Ctrl+Enter)", refresh, {
      "data-key": "again",
    });
    if (!step) {
      refill(bar, h("h2.grow", "Preview"), session.sample && again);
      return void refill(body, placeholder(session));
    }
    const delivers = Boolean(step.delivered) && selected !== OUTPUT;
    const receives = delivers && chosen.side === "delivered";
    const atOutput = () => (reached && view.output) || passing(step);
    const table = receives ? received(step) : selected === OUTPUT ? atOutput() : step;
    const { lines, columns } = tableOf(table, view.records);
    const counts = Object.keys(SHOWN).map((key) => [key, table.counts[key] ?? 0]);
    const shown = counts.find(([key, count]) => key === chosen.shown && count)?.[0] ?? "all";
    const layout = columns.length || !lines.length ? chosen.layout : "raw";
    const title =
      number === INPUT && selected !== OUTPUT
        ? "The sample"
        : selected === OUTPUT && reached
          ? "What the output receives"
          : `After ${number ? step.name : "the input"}`;
    const options = counts
      .filter(([key, count]) => count || key === "all")
      .map(([key, count]) => [key, key === "all" ? counted(count, "record") : `${count.toLocaleString("en")} ${key}`]);
    const listed = lines.filter(SHOWN[shown]);
    const hidden = table.counts[shown] - listed.length;
    if (hidden > 0)
      notices.append(h(".notice", `Counted, but too many to list: ${counted(hidden, "more record")}.`));
    const { some, start, pages } = paged(listed, columns.length, chosen.start);
    refill(
      bar,
      delivers
        ? tabs(
            "Side",
            [
              ["delivered", "What it would receive"],
              ["passed", "What passes on"],
            ],
            chosen.side,
            choose("side"),
          )
        : h("h2.clip", title),
      h("span.grow"),
      select(options, shown, {
        "aria-label": "Records to show",
        "data-key": "shown",
        onchange: ({ target }) => choose("shown")(target.value),
      }),
      pages.length > 1 &&
        select(pages, String(start), {
          "aria-label": "Page",
          "data-key": "page",
          onchange: ({ target }) => choose("start")(Number(target.value)),
        }),
      columns.length > 0 &&
        tabs(
          "Layout",
          [
            ["grid", "Grid"],
            ["raw", "Raw"],
          ],
          layout,
          choose("layout"),
        ),
      again,
    );
    const inspect = (line, column) => {
      cell = { down: some.indexOf(line), name: column.name };
      fill(detail, cellDetail(line, column)).hidden = false;
    };
    if (!some.length)
      refill(
        body,
        empty(
          "No records",
          h("p", selected === INPUT ? "The sample is empty." : "None of the sample gets this far."),
        ),
      );
    else if (layout === "raw") refill(body, rawList(some));
    else
      refill(
        body,
        grid(some, columns, {
          inspect,
          selected: cell,
          transform: receives ? null : (name) => addField(session, name),
        }),
      );
  }

  session.on("select sample", () => (cell = null));
  session.on("preview select outline sample", betweenClicks(element, update));
  render();
  return element;
}

/** The page that has the line at `wanted`, or else the first. */
function paged(lines, width, wanted) {
  const size = Math.max(Math.floor(CELLS_A_PAGE / (width || 1)), FEWEST_ROWS_A_PAGE);
  const start = wanted < lines.length ? wanted - (wanted % size) : 0;
  const pages = [];
  for (let at = 0; at < lines.length; at += size)
    pages.push([String(at), `${at + 1}–${Math.min(at + size, lines.length)}`]);
  return { some: lines.slice(start, start + size), start, pages };
}

function placeholder(session) {
  if (!session.sample) {
    return empty(
      "Start with a sample",
      h(
        "p",
        "Each step shows what it does to your data while you write it. Drop a CSV, JSON, Excel or Parquet file here, or choose below.",
      ),
      h(".row.wrap.centred", sampleButtons(session, true)),
    );
  }
  if (!session.error) return h(".empty", "Reading the sample…");
  const when = session.error.transient ? "the connection is back" : "the error is mended";
  return empty("There is nothing to show", h("p", `The preview returns once ${when}.`));
}

function failure(session, { line, column, width, excerpt, place, message, fix }) {
  const start = Math.max(column - 1, 0);
  const quoted =
    excerpt &&
    h(
      "code.clip",
      excerpt.slice(0, start).trimStart(),
      h("mark", excerpt.slice(start, start + width)),
      excerpt.slice(start + width),
    );
  const where = line
    ? h("button", { onclick: () => session.emit("line", { line }) }, `Line ${line}`)
    : place && h("code", place);
  return errorNotice({ message, fix }, where && h(".row.where", where, quoted));
}

function warnings({ stopped, steps, output }, { absent, notes, not_called: notCalled }, selected) {
  const unrouted = steps[0].counts.filtered;
  const unwritten = selected !== OUTPUT && output?.counts.rejected;
  return [
    stopped && h(".notice.warn", stopped),
    notes.map((it) =>
      h(it.startsWith("passes") ? ".notice.good" : ".notice.warn", it[0].toUpperCase() + it.slice(1)),
    ),
    unwritten > 0 &&
      h(".notice.warn", `The output would reject ${counted(unwritten, "record")}. Select it to see why.`),
    unrouted > 0 &&
      h(
        ".notice.warn",
        `The pipeline's filter would not take ${counted(unrouted, "message")} of this sample.`,
      ),
    notCalled &&
      h(
        ".notice",
        "This transformer uses the network, so a preview does not call it. Messages pass it unchanged.",
      ),
    absent.length > 0 &&
      h(
        ".notice.warn",
        `No record of the sample has ${absent.join(", ")}. A run fails if no record of the file does.`,
      ),
  ];
}
