// Words for figures. What the cluster cannot tell now is a dash.

export const unknown = "–";

export const number = (n) => (n == null ? unknown : n.toLocaleString("en-US"));

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n) {
  if (n == null) return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${n.toFixed(unit > 0 && n < 10 ? 1 : 0)} ${units[unit]}`;
}

export function duration(ms) {
  const seconds = Math.round(Math.max(ms, 0) / 1000);
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const i = units.findIndex(([size]) => seconds >= size);
  if (i < 0) return ms >= 50 ? `${(ms / 1000).toFixed(1)} s` : "0 s";
  const [[size, name], smaller] = units.slice(i);
  const rest = smaller ? Math.floor((seconds % size) / smaller[0]) : 0;
  return `${Math.floor(seconds / size)} ${name}` + (rest ? ` ${rest} ${smaller[1]}` : "");
}

const two = (n) => String(n).padStart(2, "0");

export function clock(when, withSeconds = true) {
  const t = new Date(when);
  return `${two(t.getHours())}:${two(t.getMinutes())}` + (withSeconds ? `:${two(t.getSeconds())}` : "");
}

export function date(when) {
  const t = new Date(when);
  return `${t.getFullYear()}-${two(t.getMonth() + 1)}-${two(t.getDate())}`;
}

// time is in the visitor's zone, with the date unless that is today. A record's may be any number.
export function time(when) {
  if (when == null) return unknown;
  if (Number.isNaN(new Date(when).getTime())) return String(when);
  return date(when) === date(Date.now()) ? clock(when) : `${date(when)} ${clock(when)}`;
}

// indent lays JSON out without parsing it, which would round large numbers. Other text stays as it is.
export function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = (change) => "\n" + "  ".repeat(Math.min((depth += change), 32));
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return { ",": "," + line(0), ":": ": " }[token] ?? token.trim();
  });
}

export const shellWord = (text) => (/^[\w/:.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
