import { api, refresh, watch } from "./data.js";
import { h } from "./dom.js";
import { bytes, count, indent, number, shellWord, time, unknown } from "./format.js";
import { groupGrid } from "./groups.js";
import { choices, command, crumb, empty, figures, filter, grid, heading, link, loaded, section } from "./parts.js";

// A record is shown up to this many characters, and its first line up to glimpse.
const longest = 20000;
const glimpse = 300;

// rate is records a second between a resource's last two answers.
function rate(resource, written) {
  const before = resource.before?.data && written(resource.before.data);
  const now = written(resource.data);
  if (before == null || now == null || now < before) return unknown;
  const perSecond = ((now - before) * 1000) / (resource.at - resource.before.at);
  return number(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond));
}

export const noTopics = () => empty("There is no topic to show yet. This makes one that is also a table:", command("topic create events tarn.table.mode=json"));

export function topics(view) {
  const list = watch(api("topics") + "?" + new URLSearchParams({ match: view.match ?? "" }));
  return [
    heading("Topics", filter(view, "Filter by name")),
    h("section.card", loaded(list, ({ topics, more }) => {
      if (topics.length === 0 && view.match) return empty("No topic has that in its name.");
      if (topics.length === 0) return noTopics();
      return [
        grid([
          ["Topic", (t) => link("topics", t.name)],
          ["Partitions", (t) => number(t.partitions), "n.wide"],
          ["Records", (t) => number(t.records), "n"],
          ["Records/s", (t) => rate(list, (data) => data.topics.find((other) => other.name === t.name)?.written), "n.wide"],
          ["Size", (t) => bytes(t.bytes), "n"],
          ["Table", (t) => (t.table ? link("tables", t.name, t.table) : h("span.faint", "none")), "wide"],
        ], topics),
        more && h("p.foot", "There are more: filter by name to find them."),
      ];
    })),
  ];
}

export function topic(view, name) {
  const detail = watch(api("topics", name));
  return [
    crumb("topics", "Topics"),
    heading(name, detail.data?.table && h("span.aside", "Table ", link("tables", name, detail.data.table))),
    loaded(detail, (t) => [
      figures(["Records", number(t.records)], ["Records a second", rate(detail, (data) => data.written)], ["Size", bytes(t.bytes)], ["Partitions", number(t.partitions)]),
      records(view, name),
      section("Groups", loaded(watch(api("groups"), 5000), ({ groups }) => {
        const reading = groups.flatMap((g) => g.topics.filter((lag) => lag.topic === name).map(({ lag }) => ({ ...g, lag })));
        return reading.length > 0 ? groupGrid(reading, false) : empty("No group reads this topic.");
      })),
      section("Partitions", grid([
        ["Partition", (p) => p.partition],
        ["Broker", (p) => p.broker ?? unknown],
        ["First offset", (p) => number(p.start), "n"],
        ["End offset", (p) => number(p.end), "n"],
        ["Size", (p) => bytes(p.bytes), "n.wide"],
      ], t.partitionList)),
      t.settings && settings(view, t.settings),
    ]),
  ];
}

function settings(view, all) {
  const shown = view.settings === "All" ? all : all.filter((s) => !s.default);
  return section("Settings",
    shown.length === 0 ? empty("Every setting has its default.") : grid([
      ["Setting", (s) => h("code", s.name)],
      ["Value", (s) => h(s.default ? "code.faint" : "code", s.value)],
    ], shown),
    choices(["Changed", "All"], view.settings ?? "Changed", (settings) => view.set({ settings })));
}

// Records are read once: they would move under the reader, and may cost reads of the bucket.
function records(view, name) {
  const last = view.last ?? 10;
  const path = api("topics", name, "records") + "?last=" + last;
  const page = watch(path, Infinity);
  return section("Recent records",
    loaded(page, ({ records, atEnd }) => records.length === 0
      ? empty("The topic has no recent record. This writes one:", command(`topic produce ${shellWord(name)} '{"hello": "world"}'`))
      : [
        grid([
          ["Time", (r) => time(r.timestamp), "tight"],
          ["Partition", (r) => r.partition, "n.tight.wide"],
          ["Offset", (r) => number(r.offset), "n.tight.wide"],
          ["Key", (r) => h("code.line", payload(r.key).slice(0, glimpse)), "key.wide"],
          ["Value", record, "fill"],
        ], records.toReversed(), (r) => `${r.partition}:${r.offset}`),
        !atEnd && h("p.foot", "The topic is too wide to search whole, so newer records may be missing."),
      ]),
    choices([10, 100], last, (last) => view.set({ last })),
    h("button", { type: "button", disabled: page.loading && "", onclick: () => refresh(path) }, "Refresh"));
}

function payload(p) {
  if (p == null) return "null";
  if (p.base64 == null) return p.text ?? "";
  return "0x" + Array.from(atob(p.base64.slice(0, longest)), (c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join("");
}

function record(r) {
  const text = payload(r.value);
  const facts = [
    ["Position", `partition ${r.partition}, offset ${r.offset}`],
    r.key && ["Key", payload(r.key).slice(0, longest)],
    r.value?.schemaId && ["Schema", `${r.value.schemaId} (${r.value.format})`],
    r.value?.error && ["Not decoded", r.value.error],
    ...(r.headers ?? []).slice(0, 100).map((header) => ["Header", `${header.key}: ${payload(header.value)}`.slice(0, longest)]),
  ];
  return folded(text, h("dl.facts", facts.filter(Boolean).map(([label, value]) => [h("dt", label), h("dd", h("code", value))])));
}

// folded is a line that opens to the whole of a text.
export function folded(text, ...more) {
  const whole = text.length > longest ? text.slice(0, longest) + `\n… and ${count(text.length - longest, "character")} more` : indent(text);
  return h("details", h("summary", h("code.line", text.slice(0, glimpse) || "(empty)")), h("pre", whole), more);
}
