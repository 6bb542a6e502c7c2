import { get, signIn } from "../api.js";
import { h } from "../dom.js";
import { notice, prose } from "../parts/basics.js";

export function signInPage(view) {
  let problem;

  async function onsubmit(event) {
    event.preventDefault();
    signIn(event.target.elements.token.value.replace(/^.*\?token=/, ""));
    try {
      await get("overview");
      dispatchEvent(new Event("hashchange"));
    } catch (error) {
      problem = error.message || "This is not the server's token. It makes a new one each time it starts.";
      view.draw();
    }
  }

  view.render = () => h("form.card.padded.stack.sign-in", { onsubmit },
    h("h1", "Sign in"),
    h("p", prose("Open the address that `lakemark serve` printed, or paste its token here.")),
    h("label.field", "Token", h("input", { name: "token", type: "password", autocomplete: "off", required: true, autofocus: true })),
    notice(problem),
    h("button.primary", "Sign in"));
}
