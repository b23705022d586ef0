// The jobs of a pipeline.
import { html } from "../core/ui.js";
import { Marks } from "../parts/marks.js";
import { Listing } from "../parts/pager.js";
import { Asset } from "../parts/widgets.js";

export const Members = ({ asset }) => html`
  <${Listing} name="jobs" path="search" query=${{ pipeline: `${asset.namespace}/${asset.name}` }}>
    ${(reply) => html`
      <ul class="list" aria-label="Jobs">
        ${reply.items.map((job) => html`<li key=${job.id}><${Asset} node=${job}><${Marks} node=${job} /><//></li>`)}
      </ul>
    `}
  <//>
`;
