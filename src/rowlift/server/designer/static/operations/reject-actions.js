// Replaying and discarding rejects. Each action takes a batch: the API's selection, and how many it holds.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { confirmed, counted, dialog, field, select, toast } from "../lib/widgets.js";

export const REJECTS = "api/rejects";

/** All that match now. Those that arrive while the user reads the question are left out. */
export async function everything({ pipeline, device }) {
  const { items } = await api("GET", `${REJECTS}/summaries`, { query: { pipeline, device, limit: 1 } });
  const selection = { pipeline: pipeline || null, device: device || null, up_to: items[0]?.id ?? 0 };
  const { count } = await api("GET", `${REJECTS}/count`, { query: selection });
  return { selection, count };
}

export async function discard(batch) {
  const text = `${described(batch)} will be deleted without being delivered. This cannot be undone.`;
  if (!(await confirmed("Discard for good?", text, "Discard"))) return;
  const { discarded } = await api("POST", `${REJECTS}/discard`, { body: batch.selection });
  toast(`Discarded ${counted(discarded, "reject")}.`);
}

export async function replayAll(batch) {
  const text = `${described(batch)} will go through again, and on to the destinations. Any that still fail come back here.`;
  if (await confirmed("Replay all?", text, "Replay")) await replay(batch);
}

export async function replayByPosition(batch) {
  const text = "The record that now has this one's position in the fan-out will be delivered. If the order has changed, that may be one that was delivered before.";
  if (await confirmed("Replay by position?", text, "Replay")) await replay(batch, { by_position: true });
}

export async function replay(batch, choices = {}) {
  const { replayed, kept } = await api("POST", `${REJECTS}/replay`, { body: { ...batch.selection, ...choices } });
  if (!kept) return toast(`Replayed ${counted(replayed, "reject")}.`);
  const message = `Replayed ${replayed.toLocaleString("en")} of ${counted(replayed + kept, "reject")}. The rest have no pipeline or destination to go to.`;
  const to = !choices.to && (await chosenPlace(message));
  if (to) return replay(batch, { ...choices, to });
  if (choices.to) toast({ message, fix: "add a pipeline whose filter takes them, or discard them" });
}

/** Resolves to `{pipeline, destination}`, or to nothing if they are to be kept. */
async function chosenPlace(message) {
  const status = await api("GET", "api/status");
  const destination = h("select");
  const offer = () => {
    const own = status.destinations.filter((it) => it.current && it.pipeline === pipeline.value);
    fill(destination, h("option", { value: "" }, "Those that match its own"), own.map((it) => h("option", { value: it.name }, `${it.name} (${it.type})`)));
  };
  const running = status.pipelines.filter((it) => it.running).map((it) => it.name);
  const pipeline = select([["", "Choose…"], ...running], "", { required: true, onchange: offer });
  offer();
  return dialog("Where should they go?", (close) => {
    const onsubmit = (event) => {
      event.preventDefault();
      close({ pipeline: pipeline.value, destination: destination.value || null });
    };
    return h("form.stack", { onsubmit },
      h(".notice.warn", { role: "alert" }, message),
      h("p.hint", "Choose what takes the place of the one that is gone. A message that matched no pipeline needs one whose filter takes it."),
      field("Pipeline", pipeline), field("Destination", destination),
      h(".actions", h("button", { type: "button", onclick: () => close() }, "Keep them"), h("button.primary", "Send them there")));
  });
}

function described({ count, selection: { pipeline, device } }) {
  return `${counted(count, "reject")}${pipeline ? ` of the pipeline "${pipeline}"` : ""}${device ? ` from the device "${device}"` : ""}`;
}
