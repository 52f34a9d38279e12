// All text enters the page through append, as text nodes: nothing here parses markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, className, ...children) => fill(document.createElement(tag), className ? { class: className } : {}, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const shown = new WeakMap();

// show redraws an element only if its data has changed, which keeps the reader's selection.
export function show(element, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(element) === text) return;
  shown.set(element, text);
  element.replaceChildren(...[draw(data)].flat());
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const number = (n) => compact.format(Math.abs(n) < 100 ? Math.round(n * 10) / 10 : n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 4);
  return `${number(n / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => Math.abs(seconds) >= 2 * size) ?? [1, "s"];
  return `${number(seconds / size)} ${unit}`;
}

// recent averages the last five seconds, since commits and windows make rates lumpy.
export function recent(values) {
  const last = values.slice(-5);
  return last.reduce((sum, value) => sum + value, 0) / Math.max(last.length, 1);
}

export const smoothed = (values) => values.map((_, i) => recent(values.slice(0, i + 1)));

// chart draws values from zero up, the newest at the right, stretched over the given box.
export function chart(values, box = {}) {
  const top = Math.max(...values, 1e-9) * 1.15;
  const points = values.map((value, i) => `${100 - (100 * (values.length - 1 - i)) / Math.max(values.length - 1, 20)},${99 - (98 * Math.max(value, 0)) / top}`);
  return svg("svg", { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true, ...box },
    values.length > 1 && [
      svg("polygon", { points: `${points[0].split(",")[0]},100 ${points.join(" ")} 100,100` }),
      svg("polyline", { points: points.join(" ") }),
    ]);
}

// ask throws an Error with the response's status and text unless all is well.
export async function ask(path) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(15000) });
  const text = await response.text();
  if (!response.ok) throw Object.assign(new Error(text.trim()), { status: response.status });
  return text;
}
