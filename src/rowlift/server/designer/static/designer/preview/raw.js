// Whole records and payloads, and the detail of one cell.

import { h } from "../../lib/dom.js";
import { coloured } from "../../lib/colour.js";
import { indented } from "../../lib/payloads.js";
import { problemOf, rawOf, valueOf } from "./values.js";

/** Where the sample has several files, a line comes with its file's name. */
const placeOf = (line) => (typeof line === "number" ? `#${line}` : line);

export function rawList(lines) {
  const item = ({ line, outcome, record, errors }) =>
    h(
      `li.${outcome}`,
      h(
        ".row.wrap.small.muted",
        h("b", placeOf(line)),
        outcome !== "kept" && h(outcome === "rejected" ? "span.badge.bad" : "span.badge", outcome),
        record?.about?.map((fact) => h("span", fact)),
      ),
      record && rawOf(record),
      errors?.map(problemOf),
    );
  return h(
    "ol.raw",
    { tabindex: 0, "aria-label": "Raw records", "data-key": "raw" },
    lines.map(item),
  );
}

export function cellDetail({ line, cells, before, changed, record }, { name }) {
  const side = (title, cell) => {
    const nested = ["record", "array"].includes(cell?.[1]);
    return h(
      ".grow",
      h("h3", title, cell && h("span.type", ` ${cell[1]}`)),
      h(
        "pre.code",
        nested
          ? coloured(indented(cell[2]), "json")
          : (valueOf(cell) ?? h("span.nothing", "absent")),
      ),
    );
  };
  const sides = changed.has(name)
    ? [side("Before", before.get(name)), side("After", cells.get(name))]
    : side("Value", cells.get(name));
  return [
    h(
      "p.clip",
      h("b", name),
      h("span.muted", [` in ${placeOf(line)}`, ...(record?.about ?? [])].join(" · ")),
    ),
    h(".sides", sides),
  ];
}
