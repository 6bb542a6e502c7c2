// Questions and passing messages.

import { h, patch } from "../dom.js";
import { button, notice, prose } from "./basics.js";

export function toast(text, tone = "good") {
  const element = h("div.toast", { class: tone, onclick: () => element.remove() }, prose(text));
  document.querySelector("#toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? 4000 : 15000);
}

/** Calls `action` with the form's values, and stays open with the error if that fails. */
export function ask({ title, content, verb, danger = false, action }) {
  const problem = h("div");
  const submit = h("button", { class: danger ? "danger" : "primary" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await action(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      patch(problem, notice(error.message || "Sign in again."));
    }
    submit.disabled = false;
  };
  const footer = h("footer.row", button("Cancel", () => dialog.close()), submit);
  const form = h("form.stack", { onsubmit }, h("h2", title), content, problem, footer);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

export function choice(name, label, explanation) {
  return h("label.choice", h("input", { type: "checkbox", name }), h("span", label, h("small", explanation)));
}
