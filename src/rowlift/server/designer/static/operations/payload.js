// Payloads as JSON, text or hex. Numbers are never read, so they keep every digit.

import { coloured } from "../lib/colour.js";
import { fill, h } from "../lib/dom.js";
import { hexDump, indented } from "../lib/payloads.js";
import { iconButton, sized, tabs } from "../lib/widgets.js";

const LONGEST_SHOWN = 65_536;
const DEEPEST_INDENTED = 64;
const STRING_OR_SPACE = /("(?:\\.|[^"\\])*")|\s+/g;

/** The bytes in each form that they allow, the most readable first. `decoded` is CBOR as JSON text. */
export function payloadView(bytes, fileName, decoded) {
  const text = attempt(() => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes));
  const isText = text !== undefined && !/[\0-\x08\x0e-\x1f]/.test(text);
  const isJson = isText && bytes.length <= LONGEST_SHOWN && attempt(() => JSON.parse(text)) !== undefined;
  const hex = () => Array.from(bytes.subarray(0, LONGEST_SHOWN), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const forms = {
    ...(decoded && { Decoded: () => laidOut(decoded.slice(0, LONGEST_SHOWN + 1)) }),
    ...(isJson && { JSON: () => laidOut(text) }),
    ...(isText && { Text: () => h("pre", text.slice(0, LONGEST_SHOWN)) }),
    Hex: () => h("pre", hexDump(hex())),
  };
  const names = Object.keys(forms);
  const shown = h(".payload", { tabindex: 0, role: "region", "aria-label": "Payload" });
  const show = (name) => fill(shown, bytes.length ? forms[name]() : h("span.muted", "It is empty."));
  show(names[0]);
  return h(".stack",
    h(".row", tabs("Form", names.map((name) => [name, name]), names[0], show), h("span.grow"),
      h("span.muted", sized(bytes.length), bytes.length > LONGEST_SHOWN && ", of which the start is shown"),
      iconButton("download", "Download the payload", () => download(bytes, fileName))),
    shown);
}

export function laidOut(json) {
  if (json.length > LONGEST_SHOWN) return h("pre", json);
  const compact = json.replace(STRING_OR_SPACE, "$1");
  return h("pre.code", coloured(depthOf(compact) > DEEPEST_INDENTED ? compact : indented(compact), "json"));
}

function depthOf(json) {
  let [depth, deepest] = [0, 0];
  for (const bracket of json.replace(STRING_OR_SPACE, "").match(/[[\]{}]/g) ?? []) {
    depth += "[{".includes(bracket) ? 1 : -1;
    deepest = Math.max(deepest, depth);
  }
  return deepest;
}

function download(bytes, name) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
