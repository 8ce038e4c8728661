// What the views have in common: tables, times, filters and pages.

import { address, api } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { errorNotice } from "../lib/widgets.js";

export const PAGE_SIZE = 50;
const SUGGESTED_DEVICES = 1000;

/** `columns` maps each heading to its classes, such as `{Backlog: ".number.narrow"}`. */
export function table(label, columns, rows) {
  const heading = ([title, classes]) => h(`th${classes}`, { scope: "col" }, title);
  const headings = Array.isArray(columns) ? columns : Object.entries(columns);
  // On a phone there is no row of headings, and each cell shows its own.
  for (const { cells } of rows.flat(Infinity).filter((row) => row?.cells?.length === headings.length))
    headings.forEach(([title], at) => typeof title === "string" && (cells[at].dataset.label = title));
  return h("table.table", { "aria-label": label }, h("thead", h("tr", headings.map(heading))), h("tbody", rows));
}

export function textCell(text) {
  return text == null ? h("td.muted", "—") : h("td.clip", { title: text }, text);
}

/** In the browser's time zone. The title has the time as it was stored. */
export function moment(text) {
  const time = new Date(text);
  const local = new Date(time - time.getTimezoneOffset() * 60_000);
  return h("time", { datetime: text, title: text }, local.toISOString().slice(0, 19).replace("T", " "));
}

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value != null);
  return h("dl.facts", given.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** Whether drawing it again would lose a selection, a click, or the focus that a dialog gives back. */
export function inUse(element) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && element.contains(selection.anchorNode);
  return element.hasChildNodes() && (selected || element.matches(":active") || document.querySelector("dialog[open]") !== null);
}

/** As `refill`, for what the next poll draws anyway. */
export function renew(element, ...children) {
  if (!inUse(element)) refill(element, children);
}

/** A form whose named controls start from `query`, and write to it and to the address. */
export function filters(view, query, changed, ...controls) {
  const apply = (event) => {
    event.preventDefault();
    Object.assign(query, Object.fromEntries(new FormData(form)));
    history.replaceState(null, "", address(`#/operations/${view}`, query));
    changed();
  };
  const form = h("form.row.wrap.filters", { onchange: apply, onsubmit: apply }, controls);
  for (const control of form.elements) if (query[control.name]) control.value = query[control.name];
  return form;
}

/** Takes any text, and offers what `suggest` is given. */
export function suggesting(name, placeholder) {
  const list = h("datalist", { id: `known-${name}` });
  const input = h("input", { type: "search", name, placeholder, list: list.id, autocomplete: "off", spellcheck: "false" });
  let shown;
  const suggest = (values) => {
    if (shown !== (shown = JSON.stringify(values))) fill(list, values.map((value) => h("option", { value })));
  };
  return { control: [input, list], suggest };
}

export async function seenDevices() {
  const { items } = await api("GET", "api/seen-devices", { query: { limit: SUGGESTED_DEVICES } });
  return items.map((it) => it.device_id);
}

/** Pages through the listing at `path`. `draw(items)` gives what to show of one page. */
export function listing(path, query, draw, [back, onward] = ["Newer", "Older"]) {
  const element = h(".card.listing", h(".empty", "Loading…"));
  let cursors = [null];
  let loading, drawn;

  async function load(wanted = cursors, unasked = false) {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    try {
      const { items, next } = await api("GET", path, { signal, exact: true, query: { ...query(), limit: PAGE_SIZE, cursor: wanted.at(-1) } });
      if (!items.length && wanted.length > 1) return await load(wanted.slice(0, -1));
      const content = JSON.stringify([items, next]);
      if (unasked && (content === drawn || inUse(element))) return;
      const top = wanted.length === cursors.length ? element.querySelector(".rows")?.scrollTop : 0;
      [cursors, drawn] = [wanted, content];
      refill(element, h(".rows", { tabindex: items.length ? 0 : null, "data-key": "rows" }, draw(items)), (next || cursors.length > 1) && pager(next));
      element.querySelector(".rows").scrollTop = top;
    } catch (error) {
      if (signal.aborted) return;
      drawn = null;
      fill(element, h(".empty", errorNotice(error), h("button", { onclick: () => load(wanted) }, "Try again")));
    } finally {
      if (!signal.aborted) loading = null;
    }
  }

  // A disabled button would drop the focus on the first page and the last.
  function pager(next) {
    const button = (text, to) => h("button", { "data-key": text, "aria-disabled": !to, onclick: () => to && load(to) }, text);
    return h("footer.row",
      h("span.muted.grow", `Page ${cursors.length}`),
      button(back, cursors.length > 1 && cursors.slice(0, -1)),
      button(onward, next && [...cursors, next]));
  }

  return {
    element,
    reload: () => load(),
    restart: () => load([null]),
    follow: () => void (loading || load(cursors, true)),
  };
}
