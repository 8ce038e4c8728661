// The grid: a profile over each column, and a selected cell that arrow keys move.

import { h } from "../../lib/dom.js";
import { iconButton } from "../../lib/widgets.js";
import { isNumber, problemOf, valueOf } from "./values.js";

const MOST_COLUMNS = 1000;
const LONGEST_CELL = 120;
const LONGEST_PAYLOAD = 300;
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

/**
 * `inspect(line, column)` hears of the selected cell, and `transform(name)` of a wish to change a column.
 * `selected` is the position of a line and the name of a column to start on.
 */
export function grid(lines, allColumns, { inspect, transform, selected }) {
  const columns = allColumns.slice(0, MOST_COLUMNS);
  const rows = lines.map((line, index) => row(line, columns, index));
  let spot = null;

  function choose(down, across) {
    const within = (value, count) => Math.max(0, Math.min(value, count - 1));
    if (!rows.length || !columns.length) return;
    spot?.cell.removeAttribute("aria-selected");
    spot?.cell.removeAttribute("id");
    [down, across] = [within(down, rows.length), within(across, columns.length)];
    spot = { down, across, cell: rows[down].cells[across + 1] };
    Object.assign(spot.cell, { ariaSelected: true, id: "chosen-cell" });
    table.setAttribute("aria-activedescendant", "chosen-cell");
    inspect(lines[down], columns[across]);
    spot.cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  const onkeydown = (event) => {
    const move = MOVES[event.key];
    if (move) choose(spot ? spot.down + move[0] : 0, spot ? spot.across + move[1] : 0);
    else if (event.key === "Enter" && spot && transform) transform(columns[spot.across].name);
    else return;
    event.preventDefault();
  };
  const onclick = ({ target }) => {
    const cell = target.closest("tr[data-row] > td");
    if (cell) choose(Number(cell.parentElement.dataset.row), cell.cellIndex - 1);
  };
  const reasons = ({ errors, cells, record }) => {
    const notes = [!cells.size && payloadOf(record), errors?.map(problemOf)].filter(Boolean);
    return (
      notes.length > 0 &&
      h(errors ? "tr.reasons" : "tr.opaque", h("td", { colspan: columns.length + 2 }, h("div", notes)))
    );
  };
  const more = allColumns.length - columns.length;
  const table = h(
    "table.grid",
    { role: "grid", tabindex: 0, "aria-label": "Records", "data-key": "grid", onkeydown, onclick },
    h(
      "thead",
      h(
        "tr.names",
        h("th.line", h("span.unseen", "Line")),
        columns.map((it) => heading(it, transform)),
        h("td.rest.muted", more > 0 && `${more} more columns are in the raw view`),
      ),
      h("tr.profiles", h("td.line"), columns.map(topValues), h("td.rest")),
    ),
    h(
      "tbody",
      lines.map((line, index) => [rows[index], reasons(line)]),
    ),
  );
  const across = columns.findIndex(({ name }) => name === selected?.name);
  if (across >= 0 && selected.down < rows.length) choose(selected.down, across);
  return table;
}

/** What has no fields would otherwise be a blank row. */
function payloadOf(record) {
  const { text, hex } = record?.payload ?? {};
  const shown = text ?? (hex && `hex ${hex.replace(/..(?!$)/g, "$& ")}`);
  return shown && h("p.mono.clip.unread", valueOf([null, "string", shown], LONGEST_PAYLOAD));
}

function heading({ name, fate, types, nulls, absent }, transform) {
  const facts = [
    fate === "dropped" ? null : types.join(" | "),
    nulls && `${nulls} null`,
    absent && fate !== "dropped" && `${absent} absent`,
  ];
  const add =
    transform &&
    fate !== "dropped" &&
    iconButton("add", `Transform ${name}`, () => transform(name), { tabindex: -1 });
  return h(
    "th",
    { scope: "col", class: fate },
    h(
      ".row.tight",
      h("span.name.clip", { title: name }, name),
      fate && h(fate === "new" ? "span.badge.good" : "span.badge", fate),
      h("span.grow"),
      add,
    ),
    h(".makeup.clip", facts.filter(Boolean).join(" · ")),
  );
}

function topValues({ top, distinct }) {
  if (distinct > top.length && top[0].count === 1)
    return h("td", h(".common.clip", "all different"));
  return h(
    "td",
    top.map(({ text, count, share }) =>
      h(
        ".common.row",
        {
          title: `${Math.round(share * 100)}% of the records`,
          style: { "--share": `${share * 100}%` },
        },
        h("span.clip.grow", valueOf([null, "string", text], LONGEST_CELL)),
        h("span.number", count),
      ),
    ),
  );
}

function row({ line, outcome, cells, changed, errors }, columns, index) {
  const blamed = (name) =>
    errors?.some(
      ({ field }) =>
        field === name || field?.startsWith(`${name}.`) || field?.startsWith(`${name}[`),
    );
  const cell = ({ name }) => {
    const value = cells.get(name);
    const classes = [
      isNumber(value?.[1]) && "number",
      value && changed.has(name) && "changed",
      blamed(name) && "blamed",
    ];
    return h(
      "td",
      { class: classes.filter(Boolean).join(" ") || null },
      valueOf(value, LONGEST_CELL),
    );
  };
  return h(
    `tr.${outcome}`,
    { "data-row": index },
    h("th.line", { scope: "row" }, line, outcome !== "kept" && h("span.unseen", ` ${outcome}`)),
    columns.map(cell),
    h("td.rest"),
  );
}
