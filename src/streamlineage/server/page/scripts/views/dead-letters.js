import { sentence } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { html } from "../core/ui.js";
import { pageOf, Pager } from "../parts/pager.js";
import { Loaded } from "../parts/states.js";
import { Ago, Badge, BlindSpots, Disclosure, Facts, When } from "../parts/widgets.js";

export function DeadLetters() {
  const page = pageOf("letters", 10);
  return html`<section aria-labelledby="dead-letters">
    <h2 id="dead-letters">Dead letters</h2>
    <p class="muted">Events that could not be used, newest first.</p>
    <${Loaded} from=${useApi("dead-letters", page.query, { everyMs: 5000, live: false })}>
      ${(reply, loading) => html`
        <div class="card rows">
          ${reply.items.map((letter) => html`<${Letter} key=${placeOf(letter)} letter=${letter} />`)}
          ${!reply.items.length && html`<p class="muted">There are none.</p>`}
        </div>
        <${Pager} page=${page} reply=${reply} loading=${loading} />
        ${reply.truncated && html`<p class="muted"><code>streamlineage dead-letters</code> lists older ones.</p>`}
        <${BlindSpots} of=${reply.blind_spots} />
      `}
    <//>
  </section>`;
}

const placeOf = ({ topic, partition, offset }) => `${topic}, partition ${partition}, offset ${offset}`;

function Letter({ letter }) {
  const summary = html`
    <${Badge} tone="bad">${letter.reason}<//>
    <span class="grows">${letter.message}</span>
    <span class="muted"><${Ago} time=${letter.observed_time} /></span>
  `;
  const facts = [
    ["What to do", letter.advice && sentence(letter.advice)],
    ["Received", html`<${When} time=${letter.observed_time} />`],
    ["Source", placeOf(letter)],
    ["Payload", letter.payload && html`<pre>${letter.payload}</pre>`],
  ];
  return html`<${Disclosure} id=${placeOf(letter)} summary=${summary}><${Facts} of=${facts} /><//>`;
}
