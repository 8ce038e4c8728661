// Trades the admin token for a session cookie. The token itself is kept nowhere.

import { api } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { errorNotice, field } from "./lib/widgets.js";

/** Shows the form in `element`, and resolves once it has succeeded. `again` is for a later sign-in. */
export function signIn(element, { again }) {
  return new Promise((done) => {
    const token = h("input", {
      type: "password",
      required: true,
      autocomplete: "current-password",
    });
    const failure = h("div", { hidden: true });
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        await api("POST", "api/session", { body: { token: token.value.replace(/.*#code=/, "") } });
        done();
      } catch (error) {
        fill(failure, errorNotice(error)).hidden = false;
        token.select();
      }
    };
    fill(
      element,
      h(
        "form.card.stack.sign-in",
        // The shortcuts of a page that is still in view are not for this form.
        { onsubmit, onkeydown: (event) => event.stopPropagation() },
        h(
          ".row",
          h("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 }),
          h("h1", "Sign in to rowlift"),
        ),
        again &&
          h("p", "Your session has ended. Unsaved changes stay in this tab, so do not reload it."),
        field("Admin token", token),
        h(
          "p.hint",
          "It is ",
          h("code", "ROWLIFT_TOKEN"),
          " or, if that is not set, the text of ",
          h("code", ".rowlift/token"),
          " in the project. Under ",
          h("code", "rowlift design"),
          ", paste a new link from its terminal.",
        ),
        failure,
        h("button.primary", "Sign in"),
      ),
    );
  });
}
