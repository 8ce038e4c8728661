// How a value, a record and a problem are shown.

import { h } from "../../lib/dom.js";
import { coloured } from "../code/colour.js";

const UNQUOTED = ["null", "boolean", "int", "float", "decimal", "record", "array"];
const JSON_TOKEN = /"(?:\\.|[^"\\])*"|\{\}|\[\]|[^]/g;
const BYTES_A_LINE = 16;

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

/** Lays JSON out without reading its numbers. */
export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.max(depth, 0))}`;
  return json.replace(JSON_TOKEN, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
}

export function rawOf({ fields, payload }) {
  if (payload?.hex !== undefined) return h("pre", hexDump(payload.hex));
  if (payload) return h("pre", payload.text);
  const pair = ([name, type, text]) =>
    `${JSON.stringify(name)}:${UNQUOTED.includes(type) ? text : JSON.stringify(text)}`;
  return h("pre.code", coloured(indented(`{${fields.map(pair).join(",")}}`), "json"));
}

function hexDump(hex) {
  const bytes = hex.match(/../g) ?? [];
  const lines = [];
  for (let at = 0; at < bytes.length; at += BYTES_A_LINE) {
    const some = bytes.slice(at, at + BYTES_A_LINE);
    const letters = some
      .map((it) => String.fromCharCode(parseInt(it, 16)))
      .join("")
      .replace(/[^ -~]/g, ".");
    lines.push(
      `${at.toString(16).padStart(4, "0")}  ${some.join(" ").padEnd(BYTES_A_LINE * 3)} ${letters}`,
    );
  }
  return lines.join("\n");
}

export function problemOf({ field, code, message, line, source }) {
  return h(
    ".problem",
    h("p", field && h("b", `${field}: `), message, " ", h("span.badge.bad", code)),
    source &&
      h("p.code.mono.source", h("span.muted", `line ${line}  `), coloured(source, "python")),
  );
}
