// Paging. The address holds the cursor of each page so far, since the API's cursors only lead forward.
import { number } from "../core/format.js";
import { go, linkWith, route } from "../core/route.js";
import { html } from "../core/ui.js";

export function pageOf(parameter, limit) {
  const cursors = route.value.params.getAll(parameter);
  return { parameter, cursors, query: { limit, cursor: cursors.at(-1) } };
}

export function Pager({ page: { parameter, cursors, query }, reply, loading }) {
  if (!cursors.length && !reply.next_cursor) return null;
  const before = cursors.length * query.limit;
  const turn = (label, to) => {
    const onClick = ({ currentTarget }) => {
      if (!to || loading) return;
      go(linkWith({ [parameter]: to }));
      currentTarget.closest(".pager").parentElement.scrollIntoView({ block: "start" });
    };
    return html`<button type="button" class="button" aria-disabled=${!to} onClick=${onClick}>${label}</button>`;
  };
  return html`<nav class="pager" aria-label="Pages">
    <span role="status">
      ${reply.items.length > 0 && `${number(before + 1)}–${number(before + reply.items.length)}`}
      ${reply.items.length > 0 && reply.total != null && ` of ${number(reply.total)}`}
    </span>
    ${turn("Previous", cursors.length > 0 && cursors.slice(0, -1))}
    ${turn("Next", reply.next_cursor && [...cursors, reply.next_cursor])}
  </nav>`;
}
