// The pieces that pages are made of.

import { root, session } from "./data.js";
import { h } from "./dom.js";
import { number, shellWord, time } from "./format.js";

// A grid shows this many rows, since a page is drawn again every few seconds.
const mostRows = 1000;

export const href = (...segments) => "#/" + segments.map(encodeURIComponent).join("/");

export const link = (page, name, text = name) => h("a.name", { href: href(page, name) }, text === "" ? "(no name)" : text);

export const heading = (title, ...beside) => h("header.heading", h("h1", title), beside);

export const crumb = (page, title) => h("a.crumb", { href: href(page) }, title);

export const section = (title, body, ...beside) =>
  h("section.card", { "data-key": title }, h("header", h("h2", title), beside), body);

const moods = {
  good: ["up", "ok", "Stable", "healthy"],
  warn: ["draining", "retiring", "behind", "throttled", "PreparingRebalance", "CompletingRebalance", "Reconciling", "Assigning"],
  bad: ["down", "gone", "stalled"],
};

export function badge(state) {
  const mood = Object.keys(moods).find((m) => moods[m].includes(state)) ?? "";
  return h(`span.badge.${mood}`, state.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase());
}

export const figures = (...items) =>
  h("dl.figures", items.map(([label, value, note]) => h("div", h("dt", label), h("dd", value), note && h("dd.note", note))));

export const notice = (mood, title, ...body) => h(`div.notice.${mood}`, { role: mood === "bad" ? "alert" : "status" }, h("strong", title), body);

export const empty = (text, example) => h("div.empty", h("p", text), example && snippet(example));

// command is a line for the visitor's shell that reaches this cluster as this user.
export function command(words) {
  const server = root === "http://127.0.0.1:8081" ? "" : " --server " + shellWord(root);
  return `tarn ${words}${server}` + (session.user ? " --user " + shellWord(session.user) : "");
}

export function snippet(text) {
  const copy = async ({ currentTarget: button }) => {
    // The clipboard is closed to pages that are neither https nor local.
    getSelection().selectAllChildren(button.previousSibling);
    await navigator.clipboard?.writeText(text).catch(() => {});
  };
  return h("div.snippet", h("pre", { tabindex: 0 }, text), h("button", { type: "button", onclick: copy }, "Copy"));
}

export const choices = (names, chosen, choose) =>
  h("div.choices", names.map((name) => h("button", { type: "button", "aria-pressed": String(name === chosen), onclick: () => choose(name) }, name)));

export const filter = (view, label) =>
  h("input.filter", { type: "search", placeholder: label, "aria-label": label, oninput: (e) => view.set({ match: e.target.value.trim() }) });

// grid takes columns as [title, row => cell, class]. The class "n" is for
// numbers, and "wide" marks what a narrow screen does without.
export function grid(columns, rows, key = () => null) {
  const kept = columns.filter(Boolean);
  const cells = (tag, content) => kept.map((column) => h(`${tag}.${column[2] ?? ""}`, content(column)));
  return [
    h("div.scroll", h("table",
      h("thead", h("tr", cells("th", ([title]) => title))),
      h("tbody", rows.slice(0, mostRows).map((row) => h("tr", { "data-key": key(row) }, cells("td", ([, cell]) => cell(row))))),
    )),
    rows.length > mostRows && h("p.foot", `The first ${number(mostRows)} of ${number(rows.length)} are shown.`),
  ];
}

export const meter = (value, most, text) => h("span.metered", h("span", text), value != null && h("meter", { value, max: most || 1, "aria-hidden": "true" }));

const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

// loaded draws a resource once it has arrived, and says why if it has not, or is old.
export function loaded({ data, error, at }, draw) {
  const title = { 403: "Not allowed", 404: "Not found" }[error?.status] ?? "Cannot be read";
  if (data === undefined) return error ? notice(error.status < 500 ? "" : "bad", title, h("p", sentence(error.message))) : h("p.loading", "Loading…");
  return h("div.loaded",
    h("div.slot", error && notice("warn", `As of ${time(at)}`, h("p", sentence(error.message)))),
    h(error ? "div.content.stale" : "div.content", draw(data)),
  );
}
