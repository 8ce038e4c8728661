// How a value, a record and a problem are shown.

import { coloured } from "../../lib/colour.js";
import { h } from "../../lib/dom.js";
import { hexDump, indented } from "../../lib/payloads.js";

const UNQUOTED = ["null", "boolean", "int", "float", "decimal", "record", "array"];

export function isNumber(type) {
  return ["int", "float", "decimal"].includes(type);
}

/** Null, empty text, outer spaces and line breaks are told apart, since steps tell them apart. */
export function valueOf(cell, longest = Infinity) {
  if (!cell) return null;
  const [, type, whole] = cell;
  if (type === "null" || whole === "") return h("span.nothing", type === "null" ? "null" : '""');
  const text = whole.length > longest ? `${whole.slice(0, longest)}…` : whole;
  const start = text.length - text.trimStart().length;
  const end = Math.max(text.trimEnd().length, start);
  const seen = (blanks) =>
    blanks && h("span.blanks", blanks.replace(/[^\n]/g, "·").replaceAll("\n", "↵"));
  const middle = text.slice(start, end);
  return [
    seen(text.slice(0, start)),
    longest === Infinity ? middle : middle.replaceAll("\n", "↵"),
    seen(text.slice(end)),
  ];
}

export function rawOf({ fields, payload }) {
  if (payload?.hex !== undefined) return h("pre", hexDump(payload.hex));
  if (payload) return h("pre", payload.text);
  const pair = ([name, type, text]) =>
    `${JSON.stringify(name)}:${UNQUOTED.includes(type) ? text : JSON.stringify(text)}`;
  return h("pre.code", coloured(indented(`{${fields.map(pair).join(",")}}`), "json"));
}

export function problemOf({ field, code, message, line, place, source }) {
  return h(
    ".problem",
    h("p", field && h("b", `${field}: `), message, " ", h("span.badge.bad", code)),
    source &&
      h("p.code.mono.source", h("span.muted", `${place ?? `line ${line}`}  `), coloured(source, "python")),
  );
}
