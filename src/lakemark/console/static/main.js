// Chooses the page for the address, and the theme.

import { signIn } from "./api.js";
import { editorPage } from "./pages/editor.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/sign-in.js";
import { syncPage } from "./pages/sync.js";
import { tablePage } from "./pages/table.js";
import { View } from "./view.js";

const PAGES = { sync: syncPage, table: tablePage, edit: editorPage, new: editorPage };
const root = document.querySelector("main");
let view;
let address;

function show(page, name) {
  if (view) view.closed = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  root.replaceChildren();
  document.title = name ? `${name} · Lakemark` : "Lakemark";
  view = new View(root, () => page !== signInPage && show(signInPage));
  page(view, name);
  view.draw();
}

function route() {
  if (view?.hasUnsavedChanges() && !confirm("Leave without saving your changes?")) {
    history.replaceState(null, "", address);
    return;
  }
  address = location.hash;
  const [, page, name] = address.split("/");
  show(Object.hasOwn(PAGES, page) ? PAGES[page] : overviewPage, name && decodeURIComponent(name));
  scrollTo(0, 0);
}

function setUpThemes() {
  const button = document.querySelector("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark";
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light theme" : "Dark theme";
  };
  button.onclick = () => {
    localStorage.setItem("theme", isDark() ? "light" : "dark");
    apply();
  };
  system.onchange = apply;
  apply();
}

const token = new URLSearchParams(location.search).get("token");
if (token) {
  signIn(token);
  history.replaceState(null, "", `/${location.hash}`);
}
addEventListener("hashchange", route);
addEventListener("beforeunload", (event) => view.hasUnsavedChanges() && event.preventDefault());
setUpThemes();
route();
