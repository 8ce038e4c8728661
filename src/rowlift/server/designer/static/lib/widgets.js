// The components that base.css styles.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = 4000;

export function iconButton(name, label, onclick, attributes = {}) {
  const all = { type: "button", title: label, "aria-label": label, onclick, ...attributes };
  return h("button.quiet", all, icon(name));
}

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint ? h("span.hint", hint) : null);
}

/** `options` are values, or pairs of a value and a label. */
export function select(options, value, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (!pairs.some(([known]) => known === value)) pairs.push([value, value]);
  return h(
    "select",
    { ...attributes, value },
    pairs.map(([it, label]) => h("option", { value: it }, label)),
  );
}

/** One stop for Tab, with arrow keys between the pairs of a value and a label. */
export function tabs(label, pairs, chosen, choose) {
  const mark = (at) =>
    buttons.forEach((button, index) => {
      button.ariaSelected = index === at;
      button.tabIndex = index === at ? 0 : -1;
    });
  const pick = (at) => {
    mark(at);
    buttons[at].focus();
    choose(pairs[at][0]);
  };
  const buttons = pairs.map(([value, text], at) =>
    h(
      "button",
      {
        type: "button",
        role: "tab",
        "data-key": `${label}/${value}`,
        onclick: () => pick(at),
        onkeydown: ({ key }) => {
          const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
          if (step) pick((at + step + pairs.length) % pairs.length);
        },
      },
      text,
    ),
  );
  mark(pairs.findIndex(([value]) => value === chosen));
  return h(".tabs", { role: "tablist", "aria-label": label }, buttons);
}

export function empty(title, ...content) {
  return h(".empty", h("h2", title), content);
}

/** For an ApiError, or anything with a `message` and perhaps a `fix`. */
export function errorNotice({ message, fix }, ...more) {
  return h(
    ".notice.bad",
    { role: "alert" },
    h("p", message),
    fix ? h("p.fix", `Fix: ${fix}`) : null,
    more,
  );
}

/** Shows what `content(close)` gives. Resolves to what `close` is given; Escape gives undefined. */
export function dialog(title, content, { wide = false } = {}) {
  return new Promise((resolve) => {
    const close = (answer) => {
      element.close();
      element.remove();
      resolve(answer);
    };
    const element = h(
      wide ? "dialog.wide" : "dialog",
      { "aria-label": title, onclose: () => close() },
      h(
        "header.row",
        h("h2.grow.clip", title),
        iconButton("close", "Close", () => close()),
      ),
      h(".stack", content(close)),
    );
    document.body.append(element);
    element.showModal();
  });
}

/** Asks before something that cannot be undone. */
export function confirmed(title, text, action) {
  return dialog(title, (close) => [
    h("p", text),
    h(
      ".actions",
      h("button", { autofocus: true, onclick: () => close(false) }, "Cancel"),
      h("button.danger", { onclick: () => close(true) }, action),
    ),
  ]);
}

/** Says briefly that something was done or, given an error, that it was not. */
export function toast(what) {
  const failed = typeof what !== "string";
  const notice = failed ? errorNotice(what) : h(".notice.good", what);
  document.querySelector(".toasts").replaceChildren(notice);
  setTimeout(() => notice.remove(), TOAST_MILLISECONDS * (failed ? 2 : 1));
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function sized(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
