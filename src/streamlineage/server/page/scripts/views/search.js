// Finding datasets and jobs. With no words and no filter it lists them all.
import { count } from "../core/format.js";
import { useLoaded } from "../core/loading.js";
import { linkTo, linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { Marks, Owners } from "../parts/marks.js";
import { pageOf, Pager } from "../parts/pager.js";
import { State, Trouble, Waiting } from "../parts/states.js";
import { Ago, Asset, Choice, useTitle } from "../parts/widgets.js";
import { Welcome } from "./welcome.js";

const FILTERS = { namespace: "Namespace", owner: "Owner", tag: "Tag" };
const TYPES = [
  ["All", null],
  ["Datasets", "dataset"],
  ["Jobs", "job"],
];

export function Search({ params, me }) {
  const page = pageOf("page", 25);
  const asked = Object.fromEntries(["q", "type", ...Object.keys(FILTERS)].map((name) => [name, params.get(name)]));
  const narrowed = Object.values(asked).some(Boolean) || page.cursors.length > 0;
  const query = { ...asked, ...page.query };
  const {
    data: reply,
    error,
    loading,
  } = useLoaded(JSON.stringify(query), async (get) => ({ ...(await get("search", query)), narrowed }));
  useTitle(asked.q ? `Search for ${asked.q}` : "Catalog");
  if (!reply) return error ? html`<${Trouble} error=${error} />` : html`<${Waiting} />`;
  if (!reply.items.length && !reply.narrowed) return html`<${Welcome} me=${me} />`;

  const words = asked.q?.split(/\s+/).filter(Boolean) ?? [];
  const onePage = !reply.next_cursor && !page.cursors.length;
  return html`
    <div class="sheet" aria-busy=${loading}>
      <header class="sheet-head">
        <h1>${asked.q ? `Results for “${asked.q}”` : "Catalog"}</h1>
        <span class="muted" role="status">${onePage && count(reply.items.length, "match", "matches")}</span>
      </header>
      <div class="filters">
        <${Choice}
          label="Type"
          of=${TYPES.map(([label, type]) => [label, linkWith({ type, page: null }), type === asked.type])}
        />
        ${Object.entries(FILTERS).map(
          ([name, label]) =>
            asked[name] &&
            html`
              <a class="button" href=${linkWith({ [name]: null, page: null })}>
                <span class="unseen">Remove the filter </span>
                <span class="muted">${label}</span> ${asked[name]}
                <${Icon} name="x" />
              </a>
            `,
        )}
      </div>
      <div>
        ${reply.items.length ? html`<${Results} rows=${reply.items} words=${words} />` : html`<${Nothing} />`}
        <${Pager} page=${page} reply=${reply} loading=${loading} />
      </div>
    </div>
  `;
}

const Nothing = () => html`
  <${State} icon="search" level="h2" title="Nothing matches">
    <p>
      Every word must occur in a name, column, owner, tag, glossary term or description. Try fewer words, or part
      of one.
    </p>
    <a class="button" href=${linkTo("search")}>Show everything</a>
  <//>
`;

const Results = ({ rows, words }) => html`
  <div class="card">
    <table class="table results" onKeyDown=${moveFocus}>
      <thead>
        <tr>
          <th>Name</th>
          <th>Owner</th>
          <th>Updated</th>
          <th>Status</th>
        </tr>
      </thead>
      <tbody>
        ${rows.map((row) => html`<${Row} key=${row.id} row=${row} words=${words} />`)}
      </tbody>
    </table>
  </div>
`;

function Row({ row, words }) {
  const found = row.matches.map(
    ({ field, text }, index) => html`${index > 0 && " · "}${field} <${Found} text=${text} words=${words} />`,
  );
  const column = row.matches.some(({ field }) => field === "column");
  return html`
    <tr>
      <td>
        <${Asset}
          node=${row}
          href=${linkToNode(row, { tab: column && "schema" })}
          name=${html`<${Found} text=${row.name} words=${words} />`}
          note=${row.description}
        >
          ${found.length > 0 && html`<p class="matched">${found}</p>`}
        <//>
      </td>
      <td>
        ${
          row.owners.length
            ? html`<${Owners} names=${row.owners} inherited=${row.owners_from !== "own"} />`
            : html`<span class="muted none">–</span>`
        }
      </td>
      <td class="muted">
        ${row.updated_at ? html`<${Ago} time=${row.updated_at} />` : html`<span class="none">–</span>`}
      </td>
      <td title=${row.failed_checks.join(", ") || row.status_note}><${Marks} node=${row} /></td>
    </tr>
  `;
}

function Found({ text, words }) {
  if (!words.length) return text;
  const any = new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  return text.split(any).map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part));
}

function moveFocus(event) {
  const row = event.target.closest("tr");
  const next = {
    ArrowDown: row.nextElementSibling,
    ArrowUp: row.previousElementSibling ?? document.querySelector(".finder"),
  }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector(".asset-name, input").focus();
}
