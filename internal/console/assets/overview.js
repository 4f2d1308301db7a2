import { api, watch } from "./data.js";
import { h } from "./dom.js";
import { bytes, count, duration, number, unknown } from "./format.js";
import { badge, figures, grid, heading, link, loaded, meter, notice, section } from "./parts.js";
import { tableGrid } from "./tables.js";
import { noTopics } from "./topics.js";

// The overview lists this many tables, the worst first.
const mostTables = 8;

export function overview() {
  const status = watch(api("status"), 4000);
  const tables = watch(api("tables"));
  const stalled = (tables.data ?? []).filter((t) => t.state === "stalled");
  const problems = [
    ...(status.data?.problems ?? []),
    ...stalled.map((t) => ["table ", link("tables", t.topic, t.table), ` is stalled, ${duration(t.lagMs)} behind: ${t.stalls[0]?.reason ?? ""}`]),
  ];
  const healthy = status.data && !status.error && tables.data && problems.length === 0;
  return [
    heading("Overview", healthy && badge("healthy")),
    h("div.slot", problems.length > 0 && notice("bad", count(problems.length, "problem"), h("ul", problems.slice(0, 20).map((p) => h("li", p))))),
    loaded(status, (s) => [
      figures(
        ["Brokers", number(s.brokers.filter((b) => b.state !== "down").length), `version ${s.version}`],
        ["Topics", number(s.topics), count(s.partitions, "partition")],
        ["Tables", number(s.tables), count(s.tableWorkers, "worker")],
        ["WAL nodes", s.walCopies ? number(s.walNodes.filter((n) => n.state === "up").length) : "off", s.walCopies ? `${s.walCopies === 1 ? "1 copy" : s.walCopies + " copies"} of each write` : "writes wait for the bucket"],
      ),
      s.topics === 0 && h("section.card", noTopics()),
      section("Brokers", brokerGrid(s)),
      tables.data?.length > 0 && section("Tables", tableGrid(tables.data, mostTables), tables.data.length > mostTables && h("a", { href: "#/tables" }, "All tables")),
      s.walNodes.length > 0 && section("WAL nodes", grid([
        ["Address", (n) => h("code", n.address)],
        ["Zone", (n) => n.zone ?? unknown],
        ["State", (n) => badge(n.state)],
      ], s.walNodes)),
      h("p.about", "Cluster ", h("code", s.cluster), " in ", h("code", s.bucket), `, as broker ${s.broker} sees it.`),
    ]),
    status.error?.status === 403 && h("p.about", "The other pages show what you may see."),
  ];
}

function brokerGrid({ brokers }) {
  const most = (field) => Math.max(...brokers.map((b) => b[field]));
  return grid([
    ["Broker", (b) => b.id],
    ["Address", (b) => h("code", b.address), "wide"],
    ["Zone", (b) => b.zone ?? unknown, "wide"],
    ["State", (b) => badge(b.state)],
    ["Partitions", (b) => meter(b.partitions, most("partitions"), number(b.partitions)), "n"],
    ["Traffic", (b) => (b.bytesPerSecond ? meter(b.bytesPerSecond, most("bytesPerSecond"), bytes(b.bytesPerSecond) + "/s") : h("span.faint", "quiet")), "n"],
  ], brokers);
}
