// Paged lists. The address holds the cursor of each page so far, since the API's cursors only lead forward.
import { number } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { go, linkWith, route } from "../core/route.js";
import { html } from "../core/ui.js";
import { Download } from "./download.js";
import { Loaded } from "./states.js";

export function pageOf(parameter, limit) {
  const cursors = route.value.params.getAll(parameter);
  return { parameter, cursors, query: { limit, cursor: cursors.at(-1) } };
}

/**
 * A list of the API: what `children` makes of one page's reply, and the way to the others. `name` names its file, and
 * `saving` has what else its `Download` takes.
 */
export function Listing({ name, path, query = {}, limit = 25, parameter = "page", refresh, saving, children }) {
  const page = pageOf(parameter, limit);
  return html`
    <${Loaded} from=${useApi(path, { ...query, ...page.query }, refresh)}>
      ${(reply, loading) => html`
        <div class="listing" aria-busy=${loading}>
          ${children(reply)}
          <${Pager} page=${page} reply=${reply} loading=${loading} all=${{ name, path, query, ...saving }} />
        </div>
      `}
    <//>
  `;
}

export function Pager({ page: { parameter, cursors, query }, reply, loading, all }) {
  const paged = cursors.length > 0 || reply.next_cursor;
  if (!paged && !reply.items.length) return null;
  const before = cursors.length * query.limit;
  const turn = (label, to) => {
    const onClick = ({ currentTarget }) => {
      if (!to || loading) return;
      go(linkWith({ [parameter]: to }));
      currentTarget.closest(".pager").parentElement.scrollIntoView({ block: "start" });
    };
    return html`<button type="button" class="button" aria-disabled=${!to} onClick=${onClick}>${label}</button>`;
  };
  const range = `${number(before + 1)}–${number(before + reply.items.length)}`;
  const total = reply.total == null ? "" : ` of ${number(reply.total)}`;
  return html`<nav class="pager" aria-label="Pages">
    <span role="status">
      ${paged && !loading && reply.items.length > 0 && range + total}
    </span>
    <${Download} ...${all} />
    ${paged && turn("Previous", cursors.length > 0 && cursors.slice(0, -1))}
    ${paged && turn("Next", reply.next_cursor && [...cursors, reply.next_cursor])}
  </nav>`;
}
