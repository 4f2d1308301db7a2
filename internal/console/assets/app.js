// The frame of the console, and the way between its pages.

import { forget, onChange, session, signIn, signOut } from "./data.js";
import { h, patch } from "./dom.js";
import { group, groups } from "./groups.js";
import { overview } from "./overview.js";
import { href, notice } from "./parts.js";
import { subject, subjects } from "./schemas.js";
import { table, tables } from "./tables.js";
import { topic, topics } from "./topics.js";

// Each has a page for the list, and one for a name in it.
const areas = new Map([
  ["", { title: "Overview", all: overview }],
  ["topics", { title: "Topics", all: topics, one: topic }],
  ["tables", { title: "Tables", all: tables, one: table }],
  ["groups", { title: "Groups", all: groups, one: group }],
  ["schemas", { title: "Schemas", all: subjects, one: subject }],
]);

// view holds what the visitor has chosen on the page on show.
let view;

function route() {
  const [area = "", name] = location.hash.split("/").slice(1);
  try {
    return { area, name: name === undefined ? name : decodeURIComponent(name) };
  } catch {
    return { area: null };
  }
}

function signInForm() {
  const submit = async (event) => {
    event.preventDefault();
    const { user, secret } = event.target.elements;
    view.set({ refusal: await signIn(user.value.trim(), secret.value).catch((error) => error.message) });
  };
  return h("form.card.sign-in", { onsubmit: submit },
    h("h1", "Sign in"),
    h("p", session.token ? "Your sign-in has run out." : "You will see what your ACLs allow."),
    h("label", "User", h("input", { name: "user", autocomplete: "username", autocapitalize: "none", autofocus: "" })),
    h("label", "Password, or a token without a user", h("input", { name: "secret", type: "password", autocomplete: "current-password", required: "" })),
    h("button.primary", "Sign in"),
    view.refusal && notice("bad", "Refused", h("p", view.refusal)),
  );
}

function draw() {
  const { area, name } = route();
  const found = areas.get(area);
  const page = name === undefined ? found?.all : found?.one;
  document.title = [name, found?.title, "Tarn"].filter(Boolean).join(" · ");
  let content = notice("", "Not found", h("p", "The console has no such page."));
  if (session.wanted) content = signInForm();
  else if (page) content = page(view, name);

  patch(document.getElementById("app"), h("div", { id: "app" },
    h("header.bar", h("div",
      h("a.brand", { href: href() }, h("img", { src: "icon.svg", alt: "" }), "Tarn"),
      h("nav", [...areas].map(([key, { title }]) => h("a", { href: href(key), "aria-current": key === area && "page" }, title))),
      session.token && !session.wanted && h("button.sign-out", { type: "button", onclick: signOut }, "Sign out", session.user && h("span", session.user)),
    )),
    h("main", { "data-key": session.wanted ? "sign-in" : location.hash }, content),
  ));
}

function open() {
  view = {
    set(changes) {
      Object.assign(view, changes);
      draw();
    },
  };
  forget();
  draw();
  scrollTo(0, 0);
}

// Drawing is what fetches, so a tab that nobody sees costs the cluster nothing.
const drawIfSeen = () => document.hidden || draw();
onChange(drawIfSeen);
setInterval(drawIfSeen, 1000);
addEventListener("hashchange", open);
open();
