// These pages read the registry's own API.

import { watch } from "./data.js";
import { h } from "./dom.js";
import { indent } from "./format.js";
import { choices, command, crumb, empty, figures, filter, grid, heading, link, loaded, section, snippet } from "./parts.js";

const seldom = 15000;
const mostVersions = 12;

const formatOf = (schema) => ({ PROTOBUF: "Protobuf", JSON: "JSON Schema" })[schema.schemaType] ?? "Avro";

export function subjects(view) {
  return [
    heading("Schemas", filter(view, "Filter by subject")),
    h("section.card", loaded(watch("/schemas?latestOnly=true", seldom), (all) => {
      const shown = all.filter((s) => s.subject.toLowerCase().includes((view.match ?? "").toLowerCase()));
      if (all.length === 0) return empty("There is no schema to show yet. Producers register theirs, and so does this:", command(`topic produce users --schema user.avsc '{"name": "Ada"}'`));
      return shown.length === 0 ? empty("No subject has that in its name.") : grid([
        ["Subject", (s) => link("schemas", s.subject)],
        ["Format", formatOf],
        ["Latest version", (s) => s.version, "n"],
        ["Id", (s) => s.id, "n.wide"],
      ], shown);
    })),
  ];
}

export function subject(view, name) {
  const path = "/subjects/" + encodeURIComponent(name) + "/versions";
  return [
    crumb("schemas", "Schemas"),
    heading(name),
    loaded(watch(path, seldom), (versions) => {
      const version = versions.includes(view.version) ? view.version : versions.at(-1);
      const config = watch(`/config/${encodeURIComponent(name)}?defaultToGlobal=true`, seldom);
      return loaded(watch(`${path}/${version}`, Infinity), (s) => [
        figures(["Format", formatOf(s)], ["Version", s.version], ["Id", s.id], ["Compatibility", config.data?.compatibilityLevel?.toLowerCase().replace("_", ", ") ?? "…"]),
        section("Schema", h("div.pad", snippet(indent(s.schema))), versions.length > 1 && choices(versions.slice(-mostVersions), version, (version) => view.set({ version }))),
        s.references?.length > 0 && section("References", grid([
          ["Name", (r) => h("code", r.name)],
          ["Subject", (r) => link("schemas", r.subject)],
          ["Version", (r) => r.version, "n"],
        ], s.references)),
      ]);
    }),
  ];
}
