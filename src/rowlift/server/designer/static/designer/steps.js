// The list of steps, with what becomes of the sample at each.

import { betweenClicks, h, refill } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { addStep, moveStep, removeStep } from "./adding.js";
import { INPUT, OUTPUT } from "./session.js";
import { at, endpointLabel, stepAtLine, stepsPath, summaryOf, textAt } from "./tree.js";

export function stepList(session) {
  const list = h("ol", { role: "listbox", "aria-label": "Steps", tabindex: 0, onkeydown });
  const order = () => [INPUT, ...session.steps.map((_, index) => index + 1), OUTPUT];
  let dragged = null;

  function onkeydown(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const number = session.selected;
    if (step && event.altKey) moveStep(session, step);
    else if (step) session.select(order()[order().indexOf(number) + step] ?? number);
    else if (event.key === "Delete" || event.key === "Backspace") event.repeat || remove(number);
    else if (event.key === "Enter") session.emit("enter");
    else return;
    event.preventDefault();
  }

  function remove(number) {
    if (number === INPUT || number === OUTPUT) return;
    removeStep(session, session.places.follow([...stepsPath(session.tree), number - 1]));
  }

  function dragging(number) {
    return {
      draggable: "true",
      ondragstart: () => (dragged = number),
      ondragend: () => (dragged = null),
      ondragover: (event) => {
        if (!dragged || dragged === number) return;
        event.preventDefault();
        event.currentTarget.dataset.drop = dragged < number ? "below" : "above";
      },
      ondragleave: (event) => delete event.currentTarget.dataset.drop,
      ondrop: () => dragged && moveStep(session, number - dragged, dragged),
    };
  }

  function item(number, title, detail) {
    const isStep = number !== INPUT && number !== OUTPUT;
    const broken =
      isStep && session.error?.line && stepAtLine(session.tree, session.error.line) === number;
    return h(
      "li",
      {
        role: "option",
        id: `step-${number}`,
        "aria-selected": number === session.selected,
        onclick: () => session.select(number),
        ...(isStep && dragging(number)),
      },
      h("span.ordinal", { class: isStep ? null : "end" }, isStep && number),
      h(
        ".grow",
        h(".row", h("b.clip.grow", title), counts(session, number, "kept")),
        h(".muted.clip.small", detail),
        h(
          ".row.tight.outcomes",
          broken
            ? h("span.badge.bad", "error")
            : ["merged", "filtered", "rejected", "failing"].map((it) => counts(session, number, it)),
        ),
      ),
    );
  }

  function render() {
    const output = at(session.tree, "output");
    refill(
      list,
      item(INPUT, "Input", session.sample?.label ?? "No sample yet"),
      session.steps.map((step, index) => {
        const [kind, detail] = summaryOf(step);
        const name = textAt(step, "name");
        return item(
          index + 1,
          name || kind,
          name ? [kind, detail].filter(Boolean).join(": ") : detail,
        );
      }),
      item(OUTPUT, "Output", output ? endpointLabel(output) : "Not set"),
    );
    list.setAttribute("aria-activedescendant", `step-${session.selected}`);
  }

  session.on("select", render);
  session.on("outline sample preview", betweenClicks(list, render));
  session.on("select added", () =>
    list
      .querySelector('[aria-selected="true"]')
      ?.scrollIntoView({ block: "nearest", inline: "nearest" }),
  );
  render();
  const add = h(
    "button.adder",
    { onclick: () => addStep(session), title: "Add a step after the selected one (Ctrl+K)" },
    icon("add"),
    "Add a step",
  );
  return h("aside.steps", list, add);
}

function counts({ view, error }, number, outcome) {
  if (number === OUTPUT && (error || (outcome !== "kept" && !view?.output))) return null;
  const step = number === OUTPUT ? (view?.output ?? view?.steps.at(-1)) : view?.steps[number];
  const count = step?.counts[outcome];
  if (outcome === "kept")
    return step && h("span.muted.small.number", { title: "Records that come out" }, count);
  const bad = outcome === "rejected" || outcome === "failing";
  return count > 0 && h(bad ? "span.badge.bad" : "span.badge", `${count} ${outcome}`);
}
