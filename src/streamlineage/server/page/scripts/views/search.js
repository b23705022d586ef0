// Finding datasets and jobs. With no words and no filter it lists them all.
import { count, folded } from "../core/format.js";
import { useLoaded } from "../core/loading.js";
import { linkTo, linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { useLateness } from "../parts/lateness.js";
import { Marks, Owners } from "../parts/marks.js";
import { pageOf, Pager } from "../parts/pager.js";
import { State, Trouble, Waiting } from "../parts/states.js";
import { Ago, Asset, Choice, useTitle } from "../parts/widgets.js";
import { Welcome } from "./welcome.js";

const FILTERS = { namespace: "Namespace", owner: "Owner", tag: "Tag", pipeline: "Pipeline" };
const TYPES = [
  ["All", null],
  ["Datasets", "dataset"],
  ["Jobs", "job"],
];

export function Search({ params, me }) {
  const page = pageOf("page", 25);
  const wanted = Object.fromEntries(
    ["q", "type", "failed", ...Object.keys(FILTERS)].map((name) => [name, params.get(name)]),
  );
  const query = { ...wanted, ...page.query };
  // While one types, the last results stay under their own heading.
  const load = async (get) => ({ ...(await get("search", query)), asked: wanted });
  const { data: reply, error, loading } = useLoaded(JSON.stringify(query), load, { subject: "search" });
  const withLateness = useLateness(reply?.items ?? []);
  useTitle(wanted.q ? `Search for ${wanted.q}` : "Catalog");
  if (!reply) return error ? html`<${Trouble} error=${error} />` : html`<${Waiting} />`;
  const { asked } = reply;
  if (!reply.items.length && !Object.values(asked).some(Boolean) && !page.cursors.length)
    return html`<${Welcome} me=${me} />`;

  const words = folded(asked.q ?? "")
    .split(/\s+/)
    .filter(Boolean);
  const states = [
    ["Any status", linkWith({ failed: null, page: null }), !asked.failed],
    ["Failed", linkWith({ failed: true, page: null }), asked.failed],
  ];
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
        <${Choice} label="Status" of=${states} />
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
        ${
          reply.items.length
            ? html`<${Results} rows=${reply.items.map(withLateness)} words=${words} />`
            : html`<${Nothing} />`
        }
        <${Pager}
          page=${page}
          reply=${reply}
          loading=${loading}
          all=${{ name: "catalog", path: "search", query: asked }}
        />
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
            ? html`
                <${Owners} names=${row.owners} />
                ${row.owners_from !== "own" && html`<small>of its ${row.owners_from}</small>`}
              `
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

/** The words are folded, so each is looked for in the folded text and traced back to its letters. */
function Found({ text, words }) {
  if (!words.length) return text;
  const letters = text.match(/\P{M}\p{M}*|\p{M}+/gu) ?? [];
  const plain = letters.map(folded);
  const [whole, origins] = [plain.join(""), plain.flatMap((each, index) => Array(each.length).fill(index))];
  const found = new Set();
  for (const word of words)
    for (let at = whole.indexOf(word); at >= 0; at = whole.indexOf(word, at + 1))
      for (const index of origins.slice(at, at + word.length)) found.add(index);
  const stretches = [];
  letters.forEach((letter, index) => {
    if (stretches.at(-1)?.marked !== found.has(index)) stretches.push({ marked: found.has(index), text: "" });
    stretches.at(-1).text += letter;
  });
  return stretches.map((each) => (each.marked ? html`<mark>${each.text}</mark>` : each.text));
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
