// Each change of a dataset or job, newest first.
import { exactly } from "../core/format.js";
import { linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { justBefore, What, Why } from "../parts/changes.js";
import { Listing } from "../parts/pager.js";
import { BlindSpots } from "../parts/widgets.js";

export const Changes = ({ asset: { type, namespace, name } }) => html`
  <${Listing}
    name="changes"
    path="history"
    query=${{ type, namespace, name, newest_first: true }}
    refresh=${{ live: false, everyMs: 15_000 }}
  >
    ${(reply) => html`
      ${!reply.items.length && html`<p class="muted">No change is on record.</p>`}
      <ol class="list" aria-label="Changes">${reply.items.map((change) => html`<${Change} change=${change} />`)}</ol>
      <${BlindSpots} of=${reply.blind_spots} open=${!reply.items.length} />
    `}
  <//>
`;

function Change({ change }) {
  const ends = change.kind === "read" ? [change.dataset, change.job] : [change.job, change.dataset];
  return html`
    <li>
      <div class="spread">
        <${What} change=${change} />
        <a class="before" href=${linkWith({ at: justBefore(change) })}>Graph before</a>
      </div>
      <p>${ends.flatMap((end) => end?.name ?? []).join(" → ")}</p>
      ${change.detail && html`<code>${change.detail}</code>`}
      <small><time>${exactly(change.time)}</time> · <${Why} change=${change} /></small>
    </li>
  `;
}
