// What was dropped and why, and choosing which to replay or discard.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, empty, field, toast } from "../lib/widgets.js";
import { filters, listing, moment, seenDevices, suggesting, table, textCell } from "./parts.js";
import { REJECTS, discard, everything, replay, replayAll } from "./reject-actions.js";
import { details, sentence } from "./reject-details.js";

export function rejects(query) {
  const [pipelines, devices] = [suggesting("pipeline", "All"), suggesting("device", "All")];
  const filter = () => ({ pipeline: query.pipeline, device: query.device });
  const howMany = async () => (await api("GET", `${REJECTS}/count`, { query: filter() })).count;
  const list = listing(`${REJECTS}/summaries`, filter, draw);
  const total = h("span.muted");
  const button = (style, action, batch) => h(style, { type: "button", disabled: true, onclick: () => act(action, batch) });
  const selected = () => ({ selection: { ids: [...chosen] }, count: chosen.size });
  const matching = () => everything(filter());
  const [replaySome, discardSome] = [button("button", replay, selected), button("button", discard, selected)];
  const forAll = [fill(button("button", replayAll, matching), "Replay all…"), fill(button("button", discard, matching), "Discard all…")];
  const everyRow = h("input", { type: "checkbox", "aria-label": "Select all on this page", "data-key": "all", onchange: () => choose([...boxes.keys()], everyRow.checked) });
  let [chosen, boxes, acting] = [new Set(), new Map(), false];

  function choose(ids, wanted) {
    for (const id of ids) chosen[wanted ? "add" : "delete"](id);
    for (const [id, box] of boxes) box.checked = chosen.has(id);
    everyRow.checked = chosen.size === boxes.size;
    everyRow.indeterminate = chosen.size > 0 && !everyRow.checked;
    const which = chosen.size ? `${chosen.size} selected` : "selected";
    fill(replaySome, `Replay ${which}`).disabled = fill(discardSome, `Discard ${which}…`).disabled = !chosen.size;
  }

  function draw(items) {
    const box = (id) => h("input", { type: "checkbox", "aria-label": `Select reject ${id}`, "data-key": `select/${id}`, onchange: ({ target }) => choose([id], target.checked) });
    boxes = new Map(items.map(({ id }) => [id, box(id)]));
    chosen = chosen.intersection(boxes);
    choose([]);
    for (const it of forAll) it.disabled = !items.length;
    howMany().then((count) => fill(total, count > 0 && counted(count, "reject")), () => fill(total));
    if (!items.length) {
      return query.pipeline || query.device
        ? empty("No rejects match", h("p", "A pipeline's name and a device's id must be given in full."))
        : empty("No rejects", h("p", "A message that a step or a destination turns down is kept here, with the reason, until you replay or discard it."));
    }
    const row = (it) =>
      h("tr", h("td", boxes.get(it.id)), h("td", moment(it.time)), textCell(it.pipeline), textCell(it.reason.step), textCell(it.device_id),
        h("td", h("button.opens.clip", { title: "Show the details", "data-key": it.id, onclick: () => inspect(it) }, it.reason.errors.map(sentence).join("; ").slice(0, 300))));
    const columns = [[everyRow, ".tick"], ["Rejected", ".time"], ["Pipeline", ".name"], ["Step", ".narrow"], ["Device", ".name"], ["Reason", ""]];
    return table("Rejects", columns, items.map(row));
  }

  async function inspect(reject) {
    const action = await details(reject);
    if (action) await act(action, () => ({ selection: { ids: [reject.id] }, count: 1 }));
  }

  // The buttons stay enabled, so that a dialog can give the focus back to the one that opened it.
  async function act(action, batch) {
    if (acting) return;
    acting = true;
    try {
      await action(await batch());
    } catch (error) {
      toast(error);
    }
    acting = false;
    await list.reload();
    if (document.activeElement === document.body) (list.element.querySelector(".rows[tabindex]") ?? refresh).focus();
  }

  const refresh = h("button", "Refresh");
  const form = filters("rejects", query, list.restart,
    field("Pipeline", pipelines.control), field("Device", devices.control), refresh, h("span.grow"), total, replaySome, discardSome, forAll);
  return {
    element: h(".stack.filling", form, list.element),
    wake: () => Promise.allSettled([list.reload(), seenDevices().then(devices.suggest)]),
    update(status) {
      pipelines.suggest([...new Set(status.pipelines.map((it) => it.name))]);
      // Rows that are being chosen must stand still.
      if (!chosen.size && !acting) list.follow();
    },
  };
}
