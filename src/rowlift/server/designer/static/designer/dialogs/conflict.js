// Asks which of two versions of the file to keep, and shows every difference between them.

import { h } from "../../lib/dom.js";
import { counted, dialog } from "../../lib/widgets.js";
import { differences } from "./differences.js";

const CONTEXT_LINES = 2;
const SIDES = ["On disk", "Yours"];

/** Resolves to "theirs", "mine", or undefined. */
export function askWhichToKeep(session, disk) {
  const base = session.revision ? session.savedText : "";
  const texts = [disk.text, session.text, base].map((text) => text.split("\n"));
  const found = differences(...texts);
  const shown = found.map((it, index) => difference(texts, it, found[index - 1], found[index + 1]));
  const onDisk = shown.filter((_, index) => found[index].fromDisk);
  const what = !disk.revision
    ? "was deleted"
    : session.revision
      ? "changed on disk"
      : "already exists";
  const count = `${counted(found.length, "difference")}, ${onDisk.length} from the disk.`;
  const answer = dialog(
    `${disk.path} ${what}`,
    (close) => [
      h("p", `Nothing has been saved. ${count}`),
      h(
        ".pair",
        SIDES.map((side) => h("h3", side)),
      ),
      h(".differences.stack", { tabindex: 0, role: "group", "aria-label": "Differences" }, shown),
      h(
        ".actions",
        h("button", { autofocus: true, onclick: () => close() }, "Cancel"),
        disk.revision &&
          h("button", { onclick: () => close("theirs") }, "Take the version on disk"),
        h("button.danger", { onclick: () => close("mine") }, "Overwrite it with mine"),
      ),
    ],
    { wide: true },
  );
  // What overwriting would destroy is what must be seen.
  onDisk[0]?.scrollIntoView({ block: "start" });
  return answer;
}

function difference(texts, { ranges, fromDisk }, previous, next) {
  const sides = ranges.map(([start, end], side) => {
    const first = Math.max(start - CONTEXT_LINES, previous?.ranges[side][1] ?? 0);
    const last = Math.min(end + CONTEXT_LINES, next?.ranges[side][0] ?? Infinity);
    const line = (text, index) =>
      h(first + index >= start && first + index < end ? "div.differs" : "div", text || " ");
    return h(
      "pre.snippet",
      { "aria-label": SIDES[side] },
      texts[side].slice(first, last).map(line),
    );
  });
  return h(
    "section.stack",
    h(
      ".row",
      h("span.muted.small", `Line ${ranges[1][0] + 1}`),
      fromDisk ? h("span.badge.warn", "changed on disk") : h("span.badge", "your change"),
    ),
    h(".pair", sides),
  );
}
