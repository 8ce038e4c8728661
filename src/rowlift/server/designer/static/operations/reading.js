// Stored JSON, with each number as it was written: 21.50 and 1e400 too, and not only long ones.

import { address, api } from "../lib/api.js";

export function parsed(text) {
  const asWritten = (_, value, context) =>
    typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, asWritten);
}

/** As `api("GET", ...)`, which is asked in turn to explain a failure. */
export async function read(path, { query, signal }) {
  const text = await fetch(address(path, query), { signal }).then((it) => it.ok && it.text()).catch(() => null);
  return text ? parsed(text) : api("GET", path, { query, signal });
}
