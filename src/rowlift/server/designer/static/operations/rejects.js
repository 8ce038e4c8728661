// What was dropped and why, and sending it through again.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { confirmed, counted, dialog, empty, field, toast } from "../lib/widgets.js";
import { facts, filters, listing, moment, seenDevices, suggesting, table, textCell } from "./parts.js";
import { payloadView } from "./payload.js";

const REJECTS = "api/rejects";

export function rejects(query) {
  const [pipelines, devices] = [suggesting("pipeline", "All"), suggesting("device", "All")];
  const filter = () => ({ pipeline: query.pipeline, device: query.device });
  const howMany = async () => (await api("GET", `${REJECTS}/count`, { query: filter() })).count;
  const list = listing(`${REJECTS}/summaries`, filter, draw);
  const total = h("span.muted");
  const some = h("button", { type: "button", disabled: true, onclick: () => replay(chosen.size, () => send({ ids: [...chosen] })) }, "Replay selected");
  const all = h("button", { type: "button", disabled: true, onclick: () => replayAll().catch(toast) }, "Replay all…");
  const everyRow = h("input", { type: "checkbox", "aria-label": "Select all on this page", "data-key": "all", onchange: () => choose([...boxes.keys()], everyRow.checked) });
  let [chosen, boxes, replaying] = [new Set(), new Map(), false];

  function choose(ids, wanted) {
    for (const id of ids) chosen[wanted ? "add" : "delete"](id);
    for (const [id, box] of boxes) box.checked = chosen.has(id);
    everyRow.checked = chosen.size === boxes.size;
    everyRow.indeterminate = chosen.size > 0 && !everyRow.checked;
    fill(some, chosen.size ? `Replay ${chosen.size} selected` : "Replay selected").disabled = !chosen.size;
  }

  function draw(items) {
    const box = (id) => h("input", { type: "checkbox", "aria-label": `Select reject ${id}`, "data-key": `select/${id}`, onchange: ({ target }) => choose([id], target.checked) });
    boxes = new Map(items.map(({ id }) => [id, box(id)]));
    chosen = chosen.intersection(boxes);
    choose([]);
    all.disabled = !items.length;
    howMany().then((count) => fill(total, count > 0 && counted(count, "reject")), () => fill(total));
    if (!items.length) {
      return query.pipeline || query.device
        ? empty("No rejects match", h("p", "A pipeline's name and a device's id must be given in full."))
        : empty("No rejects", h("p", "A message that a step or a destination turns down is kept here, with the reason, until you replay it."));
    }
    const row = (it) =>
      h("tr", h("td", boxes.get(it.id)), h("td", moment(it.time)), textCell(it.pipeline), textCell(it.reason.step), textCell(it.device_id),
        h("td", h("button.opens.clip", { title: "Show the details", "data-key": it.id, onclick: () => inspect(it) }, it.reason.errors.map(sentence).join("; ").slice(0, 300))));
    const columns = [[everyRow, ".tick"], ["Rejected", ".time"], ["Pipeline", ".name"], ["Step", ".narrow"], ["Device", ".name"], ["Reason", ""]];
    return table("Rejects", columns, items.map(row));
  }

  async function inspect(reject) {
    if (await details(reject)) await replay(1, () => send({ ids: [reject.id] }));
  }

  async function replayAll() {
    const [count, { pipeline, device }] = [await howMany(), filter()];
    const scope = `${pipeline ? ` of the pipeline "${pipeline}"` : ""}${device ? ` from the device "${device}"` : ""}`;
    const text = `${counted(count, "reject")}${scope} will go through again, and on to the destinations. Any that still fail come back here.`;
    if (!(await confirmed("Replay all?", text, "Replay"))) return;
    await replay(count, () => send({ pipeline: pipeline || null, device: device || null }));
  }

  async function replay(asked, sending) {
    replaying = some.disabled = all.disabled = true;
    try {
      const done = await sending();
      const left = `Replayed ${done.toLocaleString("en")} of ${counted(asked, "reject")}. The rest have no pipeline or destination to go to.`;
      toast(done < asked ? { message: left, fix: "add or mend the pipeline, then replay them again" } : `Replayed ${counted(done, "reject")}.`);
    } catch (error) {
      toast(error);
    }
    replaying = false;
    await list.reload();
    if (document.activeElement === document.body) (list.element.querySelector(".rows[tabindex]") ?? refresh).focus();
  }

  const refresh = h("button", "Refresh");
  const form = filters("rejects", query, list.restart,
    field("Pipeline", pipelines.control), field("Device", devices.control), refresh, h("span.grow"), total, some, all);
  return {
    element: h(".stack.filling", form, list.element),
    wake: () => Promise.allSettled([list.reload(), seenDevices().then(devices.suggest)]),
    update(status) {
      pipelines.suggest([...new Set(status.pipelines.map((it) => it.name))]);
      // Rows that are being chosen must stand still.
      if (!chosen.size && !replaying) list.follow();
    },
  };
}

async function send(body) {
  return (await api("POST", `${REJECTS}/replay`, { body })).replayed;
}

function sentence({ field, message }) {
  return field && !message.startsWith(`${field} `) ? `${field}: ${message}` : message;
}

/** Resolves to true if it is to be replayed. */
async function details({ id, time, pipeline, device_id, reason }) {
  let message;
  try {
    message = await api("GET", `${REJECTS}/${id}/message`);
  } catch (error) {
    return toast(error);
  }
  const bytes = Uint8Array.from(atob(message.data_base64), (byte) => byte.charCodeAt(0));
  return dialog(`Reject ${id}`, (close) => [
    reason.errors.map((it) => h(".notice.bad.row", h("span.grow", sentence(it)), h("code", it.code))),
    facts({
      Rejected: moment(time),
      Pipeline: pipeline ?? "None takes it",
      Step: reason.step || null,
      "Missed by": reason.destinations?.join(", ") ?? "Every destination",
      Device: device_id,
      Path: message.path,
      "Content type": message.content_type,
      Event: message.event_id,
      Position: message.position,
      Part: reason.child?.join("."),
    }),
    h("h3", "Original payload"),
    payloadView(bytes, `reject-${id}.bin`),
    h(".actions", h("button.primary", { onclick: () => close(true) }, "Replay")),
  ], { wide: true });
}
