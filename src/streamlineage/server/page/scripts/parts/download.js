// Saves all of a list as CSV, not just the page that is shown.
import { get } from "../core/api.js";
import { csvOf } from "../core/csv.js";
import { number, sentence } from "../core/format.js";
import { html, useState } from "../core/ui.js";
import { Icon } from "./icon.js";

const MOST_ROWS = 100_000;

/** It takes the `path` and `query` of a paged list, or the `items` themselves. `rows` makes several of one item. */
export function Download({ name, path, query, items, rows = (item) => item }) {
  const [{ busy, error }, setState] = useState({});
  async function onClick() {
    if (busy) return;
    setState({ busy: true });
    try {
      save(`${name}.csv`, csvOf((items ?? (await everyPage(path, query))).flatMap(rows)));
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return html`
    ${error && html`<span class="bad" role="alert">${sentence(error.message)}</span>`}
    <button type="button" class="button download" aria-label="Download ${name} as CSV" onClick=${onClick}>
      <${Icon} name=${busy ? "loader-circle" : "download"} />CSV
    </button>
  `;
}

async function everyPage(path, query) {
  const items = [];
  for (let cursor; cursor !== null; ) {
    const reply = await get(path, { ...query, limit: 1000, cursor });
    items.push(...reply.items);
    cursor = reply.next_cursor;
    if (Math.max(reply.total ?? 0, items.length) > MOST_ROWS)
      throw new Error(`a download holds at most ${number(MOST_ROWS)} rows: narrow the list, or use the command`);
  }
  return items;
}

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
