import { bytes, chart, count, number, recent, smoothed, svg } from "./dom.js";
import { layOut } from "./layout.js";

// graphOf makes boxes of the topics and of the operators worth seeing. The others become part
// of an edge, whose rate is that of the last among them that counts its records.
function graphOf(nodes, everyOperator) {
  const feedsOthers = new Set(nodes.flatMap((node) => node.from ?? []));
  const boxes = new Map();
  const boxOf = (id, fields) => boxes.get(id) ?? boxes.set(id, { id, ...fields }).get(id);
  const topic = (name) => boxOf(`topic ${name}`, { topic: name, readers: [], writers: [] });
  const operator = (index) => {
    const node = nodes[index];
    const external = !node.from && !node.reads || !feedsOthers.has(index) && !node.writes && node.kind !== "Discard";
    return everyOperator || node.stateful || node.globals || external ? boxOf(index, { node }) : undefined;
  };
  const feedsOf = (index) => {
    const node = nodes[index];
    const feeds = node.reads ? [{ from: topic(node.reads), via: [] }] : (node.from ?? []).flatMap(outputsOf);
    return feeds.map((feed) => ({ ...feed, shuffle: feed.shuffle || node.shuffle, counter: node.rates ? index : feed.counter }));
  };
  const outputsOf = (index) => {
    const box = operator(index);
    return box ? [{ from: box, via: [] }] : feedsOf(index).map((feed) => ({ ...feed, via: [...feed.via, nodes[index]] }));
  };

  const edges = new Map();
  const connect = (feed, to) => {
    const id = JSON.stringify([feed.from.id, to.id]);
    const edge = edges.get(id) ?? edges.set(id, { from: feed.from, to, via: new Set(), counters: new Set() }).get(id);
    edge.shuffle ||= feed.shuffle;
    for (const node of feed.via) edge.via.add(node);
    if (feed.counter !== undefined) edge.counters.add(nodes[feed.counter]);
  };
  nodes.forEach((node, index) => {
    if (node.reads) topic(node.reads).readers.push(node);
    if (operator(index)) for (const feed of feedsOf(index)) connect(feed, operator(index));
    for (const name of node.writes ?? []) {
      if (node.writes.length === 1) topic(name).writers.push(node);
      for (const feed of outputsOf(index)) connect({ ...feed, counter: node.writes.length === 1 ? index : undefined }, topic(name));
    }
  });
  return { boxes: [...boxes.values()], edges: [...edges.values()] };
}

const ratesOf = (nodes) => (nodes[0]?.rates ?? []).map((_, i) => nodes.reduce((sum, node) => sum + node.rates[i], 0));
const titleOf = (node) => [node.kind, node.name].filter(Boolean).join(" ");
const size = { width: 132, height: 62, gap: 46 };
const fitted = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);

function drawTopic(box, holdup) {
  const rates = ratesOf(box.writers.length ? box.writers : box.readers);
  const holds = holdup?.slice(0, holdup.lastIndexOf(":")) === box.topic;
  return svg("g", { class: `box topic${holds ? " holds" : ""}` },
    svg("title", {}, `Topic ${box.topic}`),
    svg("rect", { width: size.width, height: size.height, rx: 14 }),
    svg("text", { class: "name", x: 12, y: 23 }, fitted(box.topic, 17)),
    svg("text", { class: "rate", x: 12, y: 47 }, rates.length ? `${number(recent(rates))}/s` : ""),
    chart(smoothed(rates), { x: 68, y: 32, width: size.width - 80, height: 18 }),
    holds && badge(`holds time: partition ${holdup.slice(box.topic.length + 1)}`, "amber", 126));
}

function badge(text, tone, width = 14 + 5.6 * text.length) {
  return svg("g", { class: `badge ${tone}`, transform: `translate(${size.width - width - 3},-9)` },
    svg("rect", { width, height: 16, rx: 8 }), svg("text", { x: width / 2, y: 11.5 }, text));
}

function drawOperator({ node }) {
  const details = [...(node.settings ?? []), node.stateful && bytes(node.memory ?? 0), node.calls && count(node.calls, "call"), ...(node.globals ?? [])].filter(Boolean);
  return svg("g", { class: `box operator${node.trouble ? " troubled" : ""}` },
    svg("title", {}, [titleOf(node), `Stage ${node.stage}, declared at ${node.site}`, details.join(", "), node.trouble].filter(Boolean).join("\n")),
    svg("rect", { width: size.width, height: size.height, rx: 5 }),
    svg("text", { class: "kind", x: 12, y: 18 }, node.name ? node.kind : ""),
    svg("text", { class: "name", x: 12, y: 35 }, fitted(node.name ?? node.kind, 17)),
    svg("text", { class: "kind", x: 12, y: 51 }, fitted(details.join(" · "), 22)),
    node.trouble ? badge("failing", "red") : node.dead ? badge(`${number(node.dead)} dead`, "red") : node.late && badge(`${number(node.late)} late`, "amber"));
}

function drawEdge(edge) {
  const [first, ...rest] = edge.stops;
  let path = `M${first.x + size.width},${first.y}`, y = first.y;
  for (const stop of rest) {
    const middle = stop.x - size.gap / 2;
    path += `C${middle},${y} ${middle},${stop.y} ${stop.x - 1},${stop.y}${stop === rest.at(-1) ? "" : `H${stop.x + size.width}`}`;
    y = stop.y;
  }
  const rate = edge.counters.size ? recent(ratesOf([...edge.counters])) : undefined;
  const along = rest.length > 1 ? { x: rest[0].x + size.width / 2, y: rest[0].y } : { x: first.x + size.width + size.gap / 2 - 2, y: (first.y + y) / 2 };
  return {
    line: svg("path", { class: `edge${edge.shuffle ? " shuffle" : ""}${rate > 0 ? " flowing" : ""}`, d: path, [edge.backward ? "marker-start" : "marker-end"]: "url(#arrow)" },
      svg("title", {}, [...edge.via].map(titleOf).join(", "))),
    label: rate > 0 && svg("text", { class: "flow", x: along.x, y: along.y - 6 }, number(rate)),
  };
}

export function drawTopology({ nodes, holdup, everyOperator }) {
  const { boxes, edges } = graphOf(nodes, everyOperator);
  const { width, height } = layOut(boxes, edges, size);
  const drawn = edges.filter((edge) => edge.stops.length > 1).map(drawEdge);
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The topology" },
    svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", orient: "auto-start-reverse" },
      svg("path", { d: "M0,0L8,4L0,8Z" })),
    drawn.map((edge) => edge.line), drawn.map((edge) => edge.label),
    boxes.map((box) => svg("g", { transform: `translate(${box.x},${box.y - size.height / 2})` }, box.topic ? drawTopic(box, holdup) : drawOperator(box))));
  Object.assign(picture.style, { minWidth: `${0.8 * width}px`, maxWidth: `${1.1 * width}px` });
  return picture;
}
