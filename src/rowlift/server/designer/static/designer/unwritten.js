// Says what the forms hold that the pipeline's text does not, and why.

import { betweenClicks, h, refill } from "../lib/dom.js";
import { counted, errorNotice } from "../lib/widgets.js";
import { labelOf } from "./pending.js";

/** `isShown(entry)` says whether its box is in view, and `reveal(entry)` brings it into view. */
export function unwrittenNotices(session, { isShown, reveal }) {
  const element = h(".unwritten.stack");

  function refused(entry) {
    const { message, fix } = entry.error;
    const text = entry.value?.text ?? entry.value?.typed;
    const away = !isShown(entry);
    return errorNotice(
      { message: `Not written: ${labelOf(entry)}: ${message}`, fix },
      away && text && h("pre.snippet", { tabindex: 0 }, text),
      h(
        ".actions",
        away && !entry.detached && h("button", { onclick: () => reveal(entry) }, "Show"),
        h(
          "button",
          { onclick: () => (entry.restore ? entry.restore() : session.discard(entry)) },
          "Discard",
        ),
      ),
    );
  }

  function waiting() {
    const count = session.pending.all.filter((it) => !it.error).length;
    const kept = count ? `${counted(count, "change")} will be written` : "The page carries on";
    const text =
      session.interruption.status === 401
        ? `Your session has ended. ${kept} once you sign in.`
        : `The server does not answer. ${kept} once it does.`;
    return h(".notice.warn", { role: "alert" }, text);
  }

  let drawn = [];
  const update = betweenClicks(element, () => {
    const entries = session.pending.all.filter((it) => it.error);
    const notices = [...entries.map(refused), ...(session.interruption ? [waiting()] : [])];
    // Drawing the same again would have it read out again, and would end a selection in it.
    const state = [...entries, notices.map((it) => it.textContent).join()];
    if (state.some((it, index) => it !== drawn[index])) refill(element, notices);
    drawn = state;
  });
  return { element, update };
}
