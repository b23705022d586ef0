// The events that did not reach the graph: those that a worker could not use, and those refused at the door.
import { count, number, sentence } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { html } from "../core/ui.js";
import { Download } from "../parts/download.js";
import { Listing } from "../parts/pager.js";
import { Loaded } from "../parts/states.js";
import { Ago, Badge, BlindSpots, Disclosure, Facts, When } from "../parts/widgets.js";

const REFRESH = { everyMs: 5000, live: false };

export const DeadLetters = () => html`
  <section aria-labelledby="dead-letters">
    <h2 id="dead-letters">Dead letters</h2>
    <p class="muted">Events that could not be used, newest first.</p>
    <${Listing} name="dead-letters" path="dead-letters" limit=${10} parameter="letters" refresh=${REFRESH}>
      ${(reply) => html`
        <div class="card rows">
          ${reply.items.map((letter) => html`<${Letter} key=${placeOf(letter)} letter=${letter} />`)}
          ${!reply.items.length && html`<p class="muted">There are none.</p>`}
        </div>
        ${
          reply.truncated &&
          html`
            <p class="muted">
              Only the newest ${number(reply.total)} are here. <code>streamlineage dead-letters</code> lists all.
            </p>
          `
        }
        <${BlindSpots} of=${reply.blind_spots} />
      `}
    <//>
  </section>
`;

export const RefusedPushes = () => html`
  <section aria-labelledby="refused">
    <h2 id="refused">Refused pushes</h2>
    <p class="muted">Events that this server has turned away since it started. Only their senders still have them.</p>
    <${Loaded} from=${useApi("refused-pushes", {}, REFRESH)}>
      ${({ items }) => html`
        <div class="card rows">
          ${items.map((refused) => html`<${Refused} refused=${refused} />`)}
          ${!items.length && html`<p class="muted">There are none.</p>`}
        </div>
        ${items.length > 0 && html`<div class="pager"><${Download} name="refused-pushes" items=${items} /></div>`}
      `}
    <//>
  </section>
`;

const placeOf = ({ topic, partition, offset }) => `${topic}, partition ${partition}, offset ${offset}`;

function Summary({ reason, message, time, sender: { key, producer, job, client } }) {
  const known = Object.entries({ key, job, producer, address: client }).filter(([, value]) => value);
  return html`
    <${Badge} tone="bad">${reason}<//>
    <span class="grows">
      ${message}
      <small>
        ${known.length ? `From ${known.map((part) => part.join(" ")).join(" · ")}` : "Its sender is not known"}
      </small>
    </span>
    <span class="muted"><${Ago} time=${time} /></span>
  `;
}

function Letter({ letter }) {
  const facts = [
    ["What to do", letter.advice && sentence(letter.advice)],
    ["Received", html`<${When} time=${letter.observed_time} />`],
    ["Source", placeOf(letter)],
    ["Payload", letter.payload && html`<pre>${letter.payload}</pre>`],
  ];
  const summary = html`<${Summary} ...${letter} time=${letter.observed_time} />`;
  return html`<${Disclosure} id=${placeOf(letter)} summary=${summary}><${Facts} of=${facts} /><//>`;
}

function Refused({ refused }) {
  const facts = [
    [
      "Answered with",
      `${refused.status}${refused.outcome === "unavailable" ? ", which asks the sender to try again" : ""}`,
    ],
    ["First", html`<${When} time=${refused.first_time} />`],
    ["Last", html`<${When} time=${refused.last_time} />`],
  ];
  const reason = `${refused.outcome.replace("_", " ")}, ${count(refused.count, "time")}`;
  const { message, last_time: time } = refused;
  const summary = html`<${Summary} reason=${reason} message=${message} time=${time} sender=${refused} />`;
  return html`<${Disclosure} id=${refused.first_time + refused.job} summary=${summary}><${Facts} of=${facts} /><//>`;
}
