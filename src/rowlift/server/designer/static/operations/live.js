// The newest rows of a live feed. However fast they come, it keeps and draws only so many.

import { address } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { parsedExactly } from "../lib/payloads.js";
import { empty } from "../lib/widgets.js";
import { inUse } from "./parts.js";

const KEPT = 100;
const DRAW_MILLISECONDS = 300;

/** `draw(items)` gets them newest first, with null where the feed was interrupted. */
export function feed(path, query, draw) {
  const [rows, state] = [h(".rows", { tabindex: 0 }), h("footer.muted", { role: "status" })];
  let texts = [];
  let source, drawing;

  function show() {
    clearTimeout(drawing);
    drawing = source && inUse(rows) ? setTimeout(show, DRAW_MILLISECONDS) : null;
    if (drawing) return;
    const items = texts.map((text) => text && parsedExactly(text)).reverse();
    refill(rows, items.length ? draw(items) : empty("Waiting…", h("p", "Whatever is stored from now on appears here.")));
  }

  function add(text) {
    if (texts.push(text) > KEPT) texts.shift();
    drawing ??= setTimeout(show, DRAW_MILLISECONDS);
  }

  function open() {
    if (source) return;
    source = new EventSource(address(path, query()));
    source.onopen = () => fill(state, h("span.badge.good", "Live"), ` The last ${KEPT} to be stored, newest first.`);
    source.onmessage = ({ data }) => add(data);
    // The poll finds out why, and opens it again once the server answers.
    source.onerror = close;
  }

  function close() {
    source?.close();
    source = null;
    if (texts.at(-1)) add(null);
    fill(state, h("span.badge.warn", "Connecting…"));
  }

  function restart() {
    texts = [];
    close();
    open();
    show();
  }

  return { element: h(".card.listing", rows, state), open, close, restart };
}
