// Replaying and discarding rejects. Each action takes a batch: the API's selection, and how many it holds.

import { api } from "../lib/api.js";
import { confirmed, counted, toast } from "../lib/widgets.js";
import { chosenTargets } from "./reject-targets.js";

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
  const { replayed, kept, missing } = await api("POST", `${REJECTS}/replay`, { body: { ...batch.selection, ...choices } });
  if (!kept) return toast(`Replayed ${counted(replayed, "reject")}.`);
  const message = `Replayed ${replayed.toLocaleString("en")} of ${counted(replayed + kept, "reject")}. The rest have no pipeline or destination to go to.`;
  if (choices.to || !missing.length) return toast({ message, fix: "add or mend the pipeline, then replay them again; or discard them" });
  const to = await chosenTargets(message, missing);
  if (to?.length) await replay(batch, { ...choices, to });
}

function described({ count, selection: { pipeline, device } }) {
  return `${counted(count, "reject")}${pipeline ? ` of the pipeline "${pipeline}"` : ""}${device ? ` from the device "${device}"` : ""}`;
}
