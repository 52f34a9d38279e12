// layOut places a directed graph in columns, left to right. It sets x and y (the middle of the
// left side) on each box, and gives each edge the stops that it passes, one in every column.
export function layOut(boxes, edges, { width, height, gap }) {
  const columns = assignColumns(boxes, edges);
  for (const box of boxes) Object.assign(box, { size: height + 22, before: [], after: [] });
  for (const edge of edges) {
    const [first, last] = edge.backward ? [edge.to, edge.from] : [edge.from, edge.to];
    edge.stops = [first];
    for (let column = first.column + 1; column <= last.column; column++) {
      const stop = column === last.column ? last : { column, size: 20, before: [], after: [] };
      if (stop !== last) columns[column].push(stop);
      stop.before.push(edge.stops.at(-1));
      edge.stops.at(-1).after.push(stop);
      edge.stops.push(stop);
    }
  }
  for (const column of columns) pack(column, () => 0);

  // Sweep to and fro, drawing each stop towards its neighbours, and keep the best arrangement.
  const all = columns.flat();
  let best = { cost: Infinity };
  for (let sweep = 0; sweep < 24; sweep++) {
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      const neighbours = (stop) => (sweep >= 12 ? [...stop.before, ...stop.after] : sweep % 2 ? stop.after : stop.before);
      pack(column, (stop) => mean(neighbours(stop).map((other) => other.y)) ?? stop.y);
    }
    const cost = costOf(columns);
    if (cost < best.cost) best = { cost, ys: all.map((stop) => stop.y) };
  }
  const top = Math.min(...all.map((stop, i) => best.ys[i] - stop.size / 2));
  all.forEach((stop, i) => Object.assign(stop, { x: 2 + stop.column * (width + gap), y: best.ys[i] - top }));
  return { width: columns.length * (width + gap) - gap + 4, height: Math.max(...all.map((stop) => stop.y + stop.size / 2)) };
}

const mean = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : undefined);

// assignColumns puts each box after all that feed it, but for edges that close a loop.
function assignColumns(boxes, edges) {
  const open = new Set();
  const columnOf = (box) => {
    if (box.column !== undefined) return box.column;
    open.add(box);
    const feeds = edges.filter((edge) => edge.to === box && !(edge.backward = open.has(edge.from)));
    box.column = Math.max(-1, ...feeds.map((edge) => columnOf(edge.from))) + 1;
    open.delete(box);
    return box.column;
  };
  const columns = [];
  for (const box of boxes) (columns[columnOf(box)] ??= []).push(box);
  return columns;
}

// pack puts each stop as near to where it wants to be as it can without overlapping another.
function pack(column, wanted) {
  for (const stop of column) stop.wanted = wanted(stop);
  column.sort((a, b) => a.wanted - b.wanted);
  const runs = [];
  let offset = 0;
  for (const stop of column) {
    stop.offset = offset + stop.size / 2;
    offset += stop.size;
    runs.push([stop]);
    while (runs.length > 1 && shiftOf(runs.at(-2)) > shiftOf(runs.at(-1))) runs.push(runs.splice(-2).flat());
  }
  for (const run of runs) for (const stop of run) stop.y = stop.offset + shiftOf(run);
}

const shiftOf = (run) => mean(run.map((stop) => stop.wanted - stop.offset));

function costOf(columns) {
  let cost = 0;
  for (const column of columns) {
    const lines = column.flatMap((stop) => stop.after.map((next) => [stop.y, next.y]));
    for (const [from, to] of lines) cost += Math.abs(to - from) + 300 * lines.filter(([a, b]) => (a - from) * (b - to) < 0).length;
  }
  return cost;
}
