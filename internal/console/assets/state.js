import { ask, byId, html } from "./dom.js";

let tables, next;

// exact keeps numbers as they were written, since ids have more bits than a double.
const exact = (_, value, context) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value);

async function lookUp(path) {
  let shown;
  next = undefined;
  try {
    const answer = JSON.parse(await ask(path), exact);
    const rows = (answer.entries ?? [answer]).map((entry) => html("tr", "", ["key", "value", "partition"].map((field) => html("td", field, JSON.stringify(entry[field])))));
    shown = rows.length ? html("table", "", html("tr", "", ["Key", "Value", "Partition"].map((name) => html("th", "", name))), rows) : html("p", "empty", "No entries.");
    next = answer.next?.slice(1); // relative, as a proxy may have put the page under a prefix
  } catch (error) {
    shown = html("p", "empty", error.message);
  }
  byId("entries").replaceChildren(shown);
  byId("more").hidden = !next;
}

const chosen = () => tables[byId("table").selectedIndex];
const hint = () => (byId("key").placeholder = `A key, such as ${chosen().zero_key || "text"}`);

// openState lists the tables, once. Nothing is read from them until the user asks.
export async function openState() {
  if (tables) return;
  tables = JSON.parse(await ask("api/state"));
  if (!tables.length) return;
  byId("table").replaceChildren(...tables.map(({ operator, table }) => html("option", "", `${operator} / ${table}`)));
  byId("state").hidden = false;
  hint();
}

byId("table").addEventListener("change", hint);
byId("more").addEventListener("click", () => lookUp(next));
byId("query").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value, { operator, table } = chosen();
  const parameters = byId("mode").value === "key" ? { key } : { limit: 25, ...(key && { from: key }) };
  lookUp(`api/state/${encodeURIComponent(operator)}/${encodeURIComponent(table)}?${new URLSearchParams(parameters)}`);
});
