// A list to search and choose from by keyboard.

import { fill, h } from "../../lib/dom.js";
import { dialog } from "../../lib/widgets.js";

const MOST_SHOWN = 300;

/**
 * Resolves to the chosen item. An item has a `label`, and perhaps a `tag`, a `note` and more `words`.
 * Typing its `alias` is nearly as good as typing its label, `preferred` settles a tie, and `disabled`
 * keeps it from being chosen. `invent(query)` may give items for what was typed. They come last,
 * unless they are `asTyped`, which puts them before any that match only in part.
 * `describe(item)` fills a pane beside the list.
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

      const choose = (item) => item.disabled || close(item);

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
        shown = ranked(items, [invented || []].flat(), query);
        const option = (item, index) =>
          h(
            "li.row",
            {
              role: "option",
              id: `option-${index}`,
              "aria-disabled": Boolean(item.disabled),
              onclick: () => choose(item),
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
        else if (event.key === "Enter" && shown.length) choose(shown[active]);
        else return;
        event.preventDefault();
      };
      const search = h("input", {
        type: "text",
        role: "combobox",
        autofocus: true,
        spellcheck: "false",
        autocapitalize: "off",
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

/** The items that have every word of the query, and those invented for it, with the best first. */
function ranked(items, invented, query) {
  if (!query) return items.slice(0, MOST_SHOWN);
  const lower = query.toLowerCase();
  const words = lower.split(/\s+/);
  const rank = (item) => {
    const name = item.label.toLowerCase();
    const isInvented = invented.includes(item);
    if (isInvented && !item.asTyped) return Infinity;
    return [
      !isInvented && item.label === query,
      !isInvented && (name === lower || invented.some(({ label }) => label === item.label)),
      item.alias?.toLowerCase() === lower,
      isInvented,
      name.startsWith(lower),
      words.every((it) => name.includes(it)),
      true,
    ].indexOf(true);
  };
  const text = (item) => [item.label, item.tag, item.note, item.words].join(" ").toLowerCase();
  const order = (a, b) => rank(a) - rank(b) || Boolean(b.preferred) - Boolean(a.preferred);
  const found = items.filter((item) => words.every((word) => text(item).includes(word)));
  const novel = invented.filter((item) => !items.some(({ label }) => label === item.label));
  return [...found.sort(order).slice(0, MOST_SHOWN), ...novel].sort(order);
}
