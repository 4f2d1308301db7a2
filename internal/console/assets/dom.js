// Builds elements. This is the only way in for data, and it makes nothing but text of it.

const svgTags = new Set(["svg", "path", "line", "text"]);

// Characters that are invisible, or that reorder the text around them.
const unseen = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const visible = (text) => text.replace(unseen, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

// h("a.quiet", {href}, ...children) makes an element. The attributes may be left
// out. Children may be nested in arrays; null, undefined and false are dropped.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : visible(String(child)));
  }
  return node;
}

// patch makes an element like another, and touches only what differs, so that a
// refresh keeps the selection, the focus, scroll positions and what was unfolded.
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const handler of ["onclick", "oninput", "onsubmit"]) old[handler] = fresh[handler];
  const olds = [...old.childNodes];
  const news = [...fresh.childNodes];
  news.forEach((child, i) => (olds[i] ? patch(olds[i], child) : old.append(child)));
  for (const extra of olds.slice(news.length)) extra.remove();
}
