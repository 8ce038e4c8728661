// JSON and bytes as text, with every number as it was written.

const JSON_TOKEN = /"(?:\\.|[^"\\])*"|\{\}|\[\]|[^]/g;
const BYTES_A_LINE = 16;

/** A number that would not print as it was written, such as 21.50 or 1e400, is kept for `JSON.stringify`. */
export function parsedExactly(json) {
  const asWritten = (_, value, context) =>
    typeof value === "number" && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value;
  return JSON.parse(json, asWritten);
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
