// The four embedded stores: messages, logs, state and locations.

import { api } from "../lib/api.js";
import { coloured } from "../lib/colour.js";
import { h } from "../lib/dom.js";
import { dialog, empty, errorNotice, field, select } from "../lib/widgets.js";
import { feed } from "./live.js";
import { facts, filters, listing, moment, renew, seenDevices, suggesting, table, textCell } from "./parts.js";
import { laidOut } from "./payload.js";

const LONGEST_LINE = 300;
const LEVELS = { debug: "idle", info: "idle", warn: "warn", error: "bad" };

export function messages(query) {
  return timeline(query, {
    view: "messages",
    store: "stream",
    title: "Messages",
    type: "lightdb-stream",
    columns: { Time: ".time", Device: ".name", Data: "" },
    cells: (it) => h("td", opener("Message", it, it.data, h("span.code.mono", coloured(line(it.data), "json")))),
  });
}

export function logs(query) {
  const hasKeys = (metadata) => Object.keys(metadata ?? {}).length > 0;
  return timeline(query, {
    view: "logs",
    store: "logs",
    title: "Logs",
    type: "logs",
    columns: { Time: ".time", Device: ".name", Level: ".level", Module: ".narrow", Message: "" },
    controls: [
      field("Level", select([["", "All"], ...Object.keys(LEVELS)], "", { name: "level" })),
      field("Text", h("input", { type: "search", name: "text" })),
    ],
    cells: (it) => [
      h("td", h(`span.badge.${LEVELS[it.level]}`, it.level)),
      textCell(it.module),
      h("td", opener("Log entry", it, it, it.message?.slice(0, LONGEST_LINE), hasKeys(it.metadata) && h("span.mono.muted.more", line(it.metadata)))),
    ],
  });
}

/** A store whose rows have times: in pages, or live. */
function timeline(query, { view, store, title, type, columns, controls, cells }) {
  const devices = suggesting("device", "All");
  const chosen = () => ({ device: query.device, level: query.level, text: query.text });
  const instant = (local) => (local ? new Date(local).toJSON() : null);
  const row = (it) => it
    ? h("tr", h("td", moment(it.time)), textCell(it.device_id), cells(it))
    : h("tr", h("td.muted.gap", { colspan: Object.keys(columns).length }, "Not followed for a while. Switch Live off to see everything."));
  const draw = (items) => (items.length ? table(title, columns, items.map(row)) : nothing(query, type));
  const pages = listing(`api/${store}`, () => ({ ...chosen(), since: instant(query.since), until: instant(query.until), order: "desc" }), draw);
  const live = feed(`api/live/${store}`, chosen, draw);
  const toggle = h("input", { type: "checkbox" });
  const times = ["since", "until"].map((name) => h("input", { type: "datetime-local", name }));

  function changed() {
    for (const control of times) control.disabled = toggle.checked;
    [pages.element.hidden, live.element.hidden] = [toggle.checked, !toggle.checked];
    if (toggle.checked) return live.restart();
    live.close();
    pages.restart();
  }

  const form = filters(view, query, changed,
    field("Device", devices.control), controls, field("From", times[0]), field("Before", times[1]),
    h("button", "Refresh"), h("span.grow"), h("label.row.toggle", toggle, "Live"));
  live.element.hidden = true;
  return {
    element: h(".stack.filling", form, pages.element, live.element),
    wake: () => Promise.allSettled([toggle.checked || pages.reload(), seenDevices().then(devices.suggest)]),
    update: () => toggle.checked && live.open(),
    sleep: live.close,
  };
}

export function state(query, pollNow) {
  const devices = suggesting("device", "Its id");
  const shown = h(".rows.document", { tabindex: 0, role: "region", "aria-label": "State" });
  const form = filters("state", query, pollNow, field("Device", devices.control), h("span.grow"), h("span.muted", "Kept up to date"));
  let known, last;

  async function current(signal) {
    if (!query.device) return nothing({}, "lightdb-state");
    try {
      return laidOut(JSON.stringify(await api("GET", `api/state/${encodeURIComponent(query.device)}`, { signal, exact: true })));
    } catch (error) {
      if (!(error.status >= 400) || error.status === 401) throw error;
      return error.status === 404 ? nothing({}, "lightdb-state", "This device has no state") : h(".empty", errorNotice(error));
    }
  }

  async function update(_, signal) {
    if (!known?.length) {
      devices.suggest((known = await seenDevices()));
      if (known.length && !query.device) form.elements.device.value = query.device = known[0];
    }
    const fresh = await current(signal);
    if (last?.isEqualNode(fresh)) return;
    renew(shown, fresh);
    last = shown.firstChild;
  }

  return { element: h(".stack.filling", form, h(".card.listing", shown)), update };
}

export function locations(query) {
  const devices = suggesting("device", "All");
  const columns = { Device: "", Time: ".time", Latitude: ".number.wide", Longitude: ".number.wide", Accuracy: ".number.wide" };
  const number = (value, unit = "") => h("td.number.clip", value == null ? "—" : JSON.stringify(value) + unit);
  const row = (it) => h("tr", textCell(it.device_id), h("td", moment(it.time)), number(it.latitude), number(it.longitude), number(it.accuracy, " m"));
  const draw = (items) => (items.length ? table("Locations", columns, items.map(row)) : nothing(query, "location"));
  const list = listing("api/locations", () => ({ device: query.device }), draw, ["Previous", "Next"]);
  const form = filters("locations", query, list.restart, field("Device", devices.control), h("span.grow"), h("span.muted", "Kept up to date"));
  return {
    element: h(".stack.filling", form, list.element),
    wake: () => Promise.allSettled([seenDevices().then(devices.suggest)]),
    update: list.follow,
  };
}

function line(value) {
  const text = JSON.stringify(value);
  return text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text;
}

function opener(title, { time, device_id }, value, ...content) {
  const details = () => [facts({ Time: time, Device: device_id }), h(".payload", { tabindex: 0 }, laidOut(JSON.stringify(value)))];
  const attributes = { title: "Show all of it", "data-key": `${time}/${device_id}`, onclick: () => dialog(title, details, { wide: true }) };
  return h("button.opens.clip", attributes, content);
}

function nothing(query, type, title = "Nothing stored yet") {
  if (Object.values(query).some(Boolean)) return empty("Nothing matches", h("p", "Widen the filters. A device's id must be given in full."));
  return empty(title, h("p", "This shows what pipelines send to the destination ", h("code", type), "."));
}
