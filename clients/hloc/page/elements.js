// Builds elements and spells numbers. Strings become text nodes, and nothing is ever parsed as HTML.

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  fill(made, ...children);
  return made;
}

// Replaces the children. Lists are flattened, and null, undefined and false are left out.
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) parent.append(child);
  }
}

const span = (className, ...children) => element("span", { class: className }, children);
const faint = (...children) => span("faint", children);
const link = (item) => element("a", { href: `#${item.link}` }, item.title);
const swatch = (family) =>
  element("span", { class: "swatch", style: `background: var(${family.color})` });

function toggle(label, pressed, onclick) {
  return element("button", { type: "button", "aria-pressed": pressed, onclick }, label);
}

function fact(name, value, attributes = {}) {
  return element("div", attributes, element("dt", {}, name), element("dd", {}, value));
}

function humanBytes(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const power = Math.min(6, Math.floor(Math.log2(bytes) / 10));
  return `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTPE"[power - 1]}iB`;
}

function humanTime(us) {
  if (us < 1e3) return `${us.toFixed(us < 100 ? 1 : 0)} µs`;
  return us < 1e6 ? `${(us / 1e3).toFixed(1)} ms` : `${(us / 1e6).toFixed(1)} s`;
}

const numberFormat = new Intl.NumberFormat("en-US");
const humanCount = (count) => numberFormat.format(count);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);

function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return `${share.toFixed(share < 10 ? 1 : 0)}%`;
}
