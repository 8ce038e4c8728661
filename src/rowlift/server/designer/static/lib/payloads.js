// JSON and bytes as text, with every number as it was written.

const JSON_TOKEN = /"(?:\\.|[^"\\])*"|\{\}|\[\]|[^]/g;
const STRING_OR_KEY = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;
const BYTES_A_LINE = 16;

/**
 * For `JSON.stringify` to give back as it was: a number that would not print as it was written,
 * such as 21.50 or 1e400, and the order of keys.
 */
export function parsedExactly(json) {
  // An object puts keys such as "10" first, so each key is read with a mark in front of it.
  const marked = json.replace(STRING_OR_KEY, (text, colon) => (colon ? `"_${text.slice(1)}` : text));
  return JSON.parse(marked, (_, value, context) => {
    if (typeof value === "number")
      return String(value) === context.source ? value : JSON.rawJSON(context.source);
    return value && typeof value === "object" && !Array.isArray(value) ? unmarked(value) : value;
  });
}

function unmarked(marked) {
  const entries = Object.entries(marked).map(([key, value]) => [key.slice(1), value]);
  const object = Object.fromEntries(entries);
  const keys = entries.map(([key]) => key);
  const reordered = Object.keys(object).some((key, at) => key !== keys[at]);
  return reordered ? new Proxy(object, { ownKeys: () => keys }) : object;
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

export function hexDump(hex) {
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
