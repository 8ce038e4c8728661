// One reject in full: why it was dropped, and its message.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog, toast } from "../lib/widgets.js";
import { facts, moment } from "./parts.js";
import { payloadView } from "./payload.js";
import { REJECTS, discard, replay, replayByPosition } from "./reject-actions.js";

export function sentence({ field, message }) {
  return field && !message.startsWith(`${field} `) ? `${field}: ${message}` : message;
}

/** Resolves to the action that the user chose for it, if any. */
export async function details({ id, time, pipeline, device_id, reason }) {
  let message;
  try {
    message = await api("GET", `${REJECTS}/${id}/message`);
  } catch (error) {
    return void toast(error);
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
    payloadView(bytes, `reject-${id}.bin`, message.decoded),
    h(".actions",
      h("button", { onclick: () => close(discard) }, "Discard…"),
      reason.errors.some((it) => it.code === "replay") && h("button", { onclick: () => close(replayByPosition) }, "Replay by position…"),
      h("button.primary", { onclick: () => close(replay) }, "Replay")),
  ], { wide: true });
}
