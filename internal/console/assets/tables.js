import { clockChart } from "./chart.js";
import { api, root, session, watch } from "./data.js";
import { h } from "./dom.js";
import { bytes, count, duration, number, time } from "./format.js";
import { badge, choices, command, crumb, empty, figures, filter, grid, heading, link, loaded, notice, section, snippet } from "./parts.js";
import { folded } from "./topics.js";

const spans = { "5 min": 300000, "15 min": 900000, "1 h": 3600000 };
const worstFirst = ["stalled", "behind", "ok"];

export function tableGrid(tables, most = Infinity) {
  const sorted = tables.toSorted((a, b) => worstFirst.indexOf(a.state) - worstFirst.indexOf(b.state) || a.table.localeCompare(b.table));
  return grid([
    ["Table", (t) => link("tables", t.topic, t.table)],
    ["Topic", (t) => link("topics", t.topic), "wide"],
    ["State", (t) => badge(t.state)],
    ["Lag", (t) => duration(t.lagMs), "n"],
    ["Rows", (t) => number(t.contents.rows), "n.wide"],
    ["Dead letters", (t) => h(t.deadLetters.rows ? "span" : "span.faint", number(t.deadLetters.rows)), "n.wide"],
  ], sorted.slice(0, most));
}

export function tables(view) {
  return [
    heading("Tables", filter(view, "Filter by name")),
    h("section.card", loaded(watch(api("tables")), (all) => {
      const shown = all.filter((t) => `${t.table} ${t.topic}`.toLowerCase().includes((view.match ?? "").toLowerCase()));
      if (all.length === 0) return empty("There is no table to show yet. A topic becomes one when it has a table mode:", command("topic create events tarn.table.mode=json"));
      return shown.length === 0 ? empty("No table has that in its name.") : tableGrid(shown);
    })),
  ];
}

export function table(view, topic) {
  const status = watch(api("tables", topic));
  const span = view.span ?? "5 min";
  return [
    crumb("tables", "Tables"),
    heading(status.data?.table ?? topic, status.data && [badge(status.data.state), status.data.throttled && badge("throttled"), h("span.aside", "Topic ", link("topics", topic), ` · ${status.data.mode} · ${status.data.write}`)]),
    loaded(status, (t) => [
      h("div.slot", stalls(t)),
      figures(
        ["Lag", duration(t.lagMs), t.lagOffsets ? `${count(t.lagOffsets, "offset")} to go` : "nothing to catch up on"],
        ["Rows", number(t.contents.rows), `${count(t.contents.dataFiles, "file")}, ${bytes(t.contents.bytes)}`],
        ["Last commit", t.contents.snapshotTime ? duration(t.contents.snapshotAgeMs) + " ago" : "none yet", time(t.contents.snapshotTime)],
        ["Dead letters", number(t.deadLetters.rows), "records that could not be rows"],
      ),
      section("Stream and table",
        loaded(watch(api("tables", topic, "clocks"), 1000), (clocks) => clockChart(clocks, spans[span], t.freshnessMs) ?? empty("The chart begins with the topic's first record.")),
        choices(Object.keys(spans), span, (span) => view.set({ span }))),
      t.deadLetters.rows > 0 && section("Dead letters", deadLetters(t), h("code.aside", t.table + "_dlq")),
      queries(view, t),
      t.partitions?.length > 0 && section("Partitions", grid([
        ["Partition", (p) => p.partition],
        ["Stream's end", (p) => number(p.logEnd), "n"],
        ["Table's end", (p) => number(p.tableEnd), "n"],
        ["Lag", (p) => duration(p.lagMs), "n"],
      ], t.partitions)),
    ]),
  ];
}

function stalls(t) {
  // One cause often holds up several steps.
  const causes = new Map();
  for (const stall of t.stalls ?? []) causes.set(stall.reason, [...(causes.get(stall.reason) ?? []), stall]);
  const reasons = h("ul", [...causes].map(([reason, steps]) => h("li", reason, h("div.about",
    "Holds up: " + steps.map((s) => s.step).join(", "), steps[0].since && ` · since ${time(steps[0].since)}`))));
  const throttled = t.throttled && h("p", "Producers are being slowed, since the lag is past tarn.table.max.lag.ms.");
  if (t.state === "stalled") return notice("bad", `The table is stalled, ${duration(t.lagMs)} behind the stream`, reasons, throttled);
  if (t.state === "behind") return notice("warn", `The table is catching up, ${duration(t.lagMs)} behind the stream`, reasons, throttled);
  return t.stalls?.length > 0 && notice("warn", "The table is up to date, but a step is held up", reasons);
}

// Reading them costs calls to the catalog and the bucket, so it is done seldom.
function deadLetters(t) {
  const letters = watch(api("tables", t.topic, "dead-letters") + "?limit=10", 30000);
  return loaded(letters, (all) => grid([
    ["Time", (d) => time(d.timestamp), "tight.wide"],
    ["Partition", (d) => d.partition, "n.tight.wide"],
    ["Offset", (d) => number(d.offset), "n.tight.wide"],
    ["Error", (d) => d.error, "half"],
    ["Value", (d) => folded(d.value ?? "null"), "fill"],
  ], all, (d) => `${d.partition}:${d.offset}`));
}

function queries(view, t) {
  const quote = (mark) => (text) => mark + text.replaceAll(mark, mark + mark) + mark;
  const select = (mark) => `SELECT * FROM lake.${t.table.split(".").map(quote(mark)).join(".")}\nORDER BY _kafka_timestamp DESC LIMIT 10;`;
  const builtin = !t.catalog || t.catalog === "builtin";
  const uri = builtin ? root + "/iceberg" : t.catalog;
  const login = builtin && session.token ? `, credential=${JSON.stringify((session.user || "USER") + ":PASSWORD")}` : "";
  const all = {
    pyiceberg: "from pyiceberg.catalog import load_catalog\n\n" +
      `catalog = load_catalog(${t.catalog === "glue" ? 'type="glue"' : "uri=" + JSON.stringify(uri)}${login})\n` +
      `print(catalog.load_table(${JSON.stringify(t.table)}).scan(limit=10).to_arrow())`,
    Spark: select("`"),
    "Trino, DuckDB": select('"'),
  };
  const engine = view.engine ?? "pyiceberg";
  return section("Query",
    h("div.pad", snippet(all[engine]), engine !== "pyiceberg" && h("p.about", "Here ", h("code", "lake"), " is your engine's name for the catalog ", h("code", uri), ".")),
    choices(Object.keys(all), engine, (engine) => view.set({ engine })));
}
