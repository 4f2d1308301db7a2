import { api, watch } from "./data.js";
import { h } from "./dom.js";
import { number, unknown } from "./format.js";
import { badge, command, crumb, empty, figures, filter, grid, heading, link, loaded, meter, notice, section } from "./parts.js";

const mostLag = (rows) => rows.reduce((most, row) => Math.max(most, row.lag ?? 0), 0);

export function groupGrid(groups, withTopics) {
  const most = mostLag(groups);
  return grid([
    ["Group", (g) => link("groups", g.name)],
    ["State", (g) => badge(g.state)],
    ["Members", (g) => number(g.members), "n.wide"],
    withTopics && ["Topics", (g) => g.topics.slice(0, 5).map((t, i) => [i > 0 && ", ", link("topics", t.topic)]).concat(g.topics.length > 5 && ", …"), "wide"],
    ["Lag", (g) => meter(g.lag, most, number(g.lag)), "n"],
  ], groups);
}

export function groups(view) {
  const list = watch(api("groups") + "?" + new URLSearchParams({ match: view.match ?? "" }));
  const problems = list.data?.problems;
  return [
    heading("Groups", filter(view, "Filter by name")),
    h("div.slot", problems && notice("warn", "The list is not complete", h("ul", problems.map((p) => h("li", p))))),
    h("section.card", loaded(list, ({ groups, more }) => {
      if (groups.length > 0) return [groupGrid(groups, true), more && h("p.foot", "There are more: filter by name to find them.")];
      if (view.match) return empty("No group has that in its name.");
      return empty("There is no consumer group to show yet. One appears when a consumer joins it, or commits an offset:", command("topic consume events --group readers"));
    })),
  ];
}

export function group(view, name) {
  const detail = watch(api("groups", name));
  return [
    crumb("groups", "Groups"),
    heading(name, detail.data && badge(detail.data.state)),
    loaded(detail, (g) => {
      const clients = new Map(g.memberList.map((m) => [m.id, m.clientId || m.id]));
      const most = mostLag(g.offsets);
      return [
        figures(["Lag", number(g.lag)], ["Members", number(g.members)], ["Protocol", g.type], ["Coordinator", `broker ${g.coordinator}`]),
        section("Offsets", g.offsets.length === 0 ? empty("The group has committed no offset.") : grid([
          ["Topic", (o) => link("topics", o.topic)],
          ["Partition", (o) => o.partition, "n"],
          ["Client", (o) => clients.get(o.member) ?? unknown, "wide.name"],
          ["Committed", (o) => number(o.committed), "n.wide"],
          ["End", (o) => number(o.end), "n.wide"],
          ["Lag", (o) => meter(o.lag, most, number(o.lag)), "n"],
        ], g.offsets)),
        section("Members", g.memberList.length === 0 ? empty("No consumer is in the group now.") : grid([
          ["Client", (m) => m.clientId, "name"],
          ["Host", (m) => h("code", m.host), "tight"],
          ["Member", (m) => h("code", m.id), "wide"],
          ["Partitions", (m) => number(m.partitions), "n"],
        ], g.memberList)),
      ];
    }),
  ];
}
