// A list to search and choose from by keyboard.

import { fill, h } from "../../lib/dom.js";
import { dialog } from "../../lib/widgets.js";

const MOST_SHOWN = 300;

/**
 * Resolves to the chosen item. An item has a `label`, and perhaps a `tag`, a `note` and more `words`.
 * `invent(query)` may give an item for what was typed, and `describe(item)` fills a pane beside the list.
 */
export function pick(
  title,
  items,
  { placeholder = "Search", invent, describe, nothing = "Nothing matches." } = {},
) {
  return dialog(
    title,
    (close) => {
      let shown = [],
        active = 0;
      const list = h("ul.options", {
        role: "listbox",
        id: "options",
        "aria-label": title,
        tabindex: -1,
      });
      const pane = describe && h(".about.stack");

      function activate(index) {
        list.children[active]?.setAttribute("aria-selected", false);
        active = Math.max(0, Math.min(index, shown.length - 1));
        if (pane) fill(pane, shown.length > 0 && describe(shown[active]));
        if (!shown.length) return;
        list.children[active].setAttribute("aria-selected", true);
        list.children[active].scrollIntoView({ block: "nearest" });
        search.setAttribute("aria-activedescendant", `option-${active}`);
      }

      function filter() {
        const query = search.value.trim();
        const invented = query && !items.some(({ label }) => label === query) && invent?.(query);
        shown = [
          ...matching(items, query.toLowerCase()).slice(0, MOST_SHOWN),
          ...(invented ? [invented] : []),
        ];
        const option = (item, index) =>
          h(
            "li.row",
            {
              role: "option",
              id: `option-${index}`,
              onclick: () => close(item),
              onpointermove: () => index !== active && activate(index),
            },
            h("span.label.clip", item.label),
            h("span.muted.grow.clip", item.note),
            item.tag && h("span.badge", item.tag),
          );
        fill(list, shown.length ? shown.map(option) : h("li.muted.nothing", nothing));
        activate(0);
      }

      const onkeydown = (event) => {
        const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
        if (step) activate(active + step);
        else if (event.key === "Enter" && shown.length) close(shown[active]);
        else return;
        event.preventDefault();
      };
      const search = h("input", {
        type: "text",
        role: "combobox",
        autofocus: true,
        spellcheck: "false",
        autocomplete: "off",
        placeholder,
        "aria-label": placeholder,
        "aria-controls": "options",
        "aria-expanded": true,
        oninput: filter,
        onkeydown,
      });
      filter();
      return [search, h(".picker", list, pane)];
    },
    { wide: Boolean(describe) },
  );
}

/** Those with every word. A label that is the query comes first, then one that starts with it or has it. */
function matching(items, query) {
  const words = query.split(/\s+/);
  const rank = ({ label }) => {
    const name = label.toLowerCase();
    return [
      name === query,
      name.startsWith(query),
      words.every((it) => name.includes(it)),
      true,
    ].indexOf(true);
  };
  const text = (item) => [item.label, item.tag, item.note, item.words].join(" ").toLowerCase();
  return items
    .filter((item) => words.every((word) => text(item).includes(word)))
    .sort((a, b) => rank(a) - rank(b));
}
