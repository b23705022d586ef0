// Small parts that every view uses.
import { ago, count, exactly, number, words } from "../core/format.js";
import { go, linkToNode, linkWith, route } from "../core/route.js";
import { html, useLayoutEffect, useState } from "../core/ui.js";
import { Icon, Kind } from "./icon.js";

export function useTitle(title) {
  useLayoutEffect(() => {
    document.title = `${title} · streamlineage`;
  }, [title]);
}

/** A view that is read from the top down. */
export function Sheet({ title, note, children }) {
  useTitle(title);
  return html`
    <div class="sheet">
      <header class="sheet-head"><h1>${title}</h1><span class="muted">${note}</span></header>
      ${children}
    </div>
  `;
}

/** `columns` has, by title, the function that makes a row's cell. */
export function Table({ label, columns, rows, none }) {
  if (!rows.length) return html`<div class="card rows"><p class="muted">${none}</p></div>`;
  return html`
    <div class="card scrolls">
      <table class="table" aria-label=${label}>
        <thead><tr>${Object.keys(columns).map((title) => html`<th>${title}</th>`)}</tr></thead>
        <tbody>
          ${rows.map((row) => html`<tr>${Object.values(columns).map((cell) => html`<td>${cell(row)}</td>`)}</tr>`)}
        </tbody>
      </table>
    </div>
  `;
}

export function firstLine(text) {
  const line = text?.trim().split("\n")[0];
  return line?.length > 160 ? `${line.slice(0, 160)}…` : line;
}

/** An error, with the place where it was cut short set apart. */
export const ErrorText = ({ text }) =>
  html`<pre class="error" tabindex="0">${text
    .split(/\n(\[… cut short: .*? …\])\n/)
    .map((part, index) => (index % 2 ? html`<em class="cut">${part}</em>` : part))}</pre>`;

export const Badge = ({ tone = "", icon, children }) => html`
  <span class="badge ${tone}">
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </span>
`;

export const Notice = ({ tone = "", icon = "info", children }) => html`
  <div class="notice ${tone}">
    <${Icon} name=${icon} />
    <div>${children}</div>
  </div>
`;

export const Ago = ({ time }) => html`<time datetime=${time} title=${exactly(time)}>${ago(time)}</time>`;

export const When = ({ time }) =>
  html`${ago(time)} <time class="exact" datetime=${time} title=${time}>${exactly(time)}</time>`;

export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="button quiet" aria-label=${label} title=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>
`;

export const Asset = ({ node, href = linkToNode(node), name = node.name, note, children }) => html`
  <div class="asset">
    <${Kind} type=${node.type} />
    <div>
      <a class="asset-name" href=${href}>${name}</a>
      <small>
        <span class="unseen">${node.type} in </span>
        ${node.namespace}${note && ` · ${note}`}
      </small>
      ${children}
    </div>
  </div>
`;

/** A list of [label, value], without the values that are missing. */
export function Facts({ of }) {
  const known = of.filter(([, value]) => value === 0 || (value && value.length !== 0));
  return html`
    <dl class="facts">
      ${known.map(
        ([label, value]) => html`
          <dt>${label}</dt>
          <dd>${value}</dd>
        `,
      )}
    </dl>
  `;
}

/** Links of which one is chosen: [label, href, chosen]. */
export const Choice = ({ label, of, look = "switch" }) => html`
  <nav class=${look} aria-label=${label}>
    ${of.map(([text, href, chosen]) => html`<a href=${href} aria-current=${chosen ? "true" : undefined}>${text}</a>`)}
  </nav>
`;

const RUN_STATES = {
  COMPLETE: ["good", "circle-check", "Complete"],
  FAIL: ["bad", "circle-x", "Failed"],
  ABORT: ["warn", "ban", "Aborted"],
  RUNNING: ["info", "clock", "Running"],
};

const OUTCOMES = {
  succeeded: RUN_STATES.COMPLETE,
  failed: RUN_STATES.FAIL,
  skipped: ["", "ban", "Skipped"],
  moved_nothing: ["", "ban", "Moved nothing"],
};

/** The outcome goes before the state: a run that ended in COMPLETE may have failed, or done nothing. */
export function RunState({ run: { state, outcome } }) {
  const known = (state !== "ABORT" && OUTCOMES[outcome]) || RUN_STATES[state];
  const [tone, icon, text] = known ?? ["", "circle-question-mark", words(state)];
  return html`<${Badge} tone=${tone} icon=${icon}>${text}<//>`;
}

/** It is `open` beside an empty answer, which must not pass for an all-clear. */
export const BlindSpots = ({ of, open }) =>
  of.length > 0 &&
  html`
    <details class="blind-spots" open=${open}>
      <summary>${count(of.length, "reason")} why this may not be all</summary>
      ${of.map(
        (spot) => html`
          <p>${spot.message}${spot.names.length ? ":" : "."}</p>
          <ul class="muted">
            ${spot.names.map((name) => html`<li>${name}</li>`)}
            ${spot.more_names > 0 && html`<li>and ${number(spot.more_names)} more</li>`}
          </ul>
        `,
      )}
    </details>
  `;

export function Command({ text }) {
  const [copied, setCopied] = useState(false);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  // Browsers offer the clipboard only on HTTPS and on localhost.
  return html`
    <div class="command">
      <pre><code>${text}</code></pre>
      ${
        navigator.clipboard &&
        html`
          <${IconButton}
            icon=${copied ? "check" : "copy"}
            label=${copied ? "Copied" : "Copy the command"}
            onClick=${copy}
            onBlur=${() => setCopied(false)}
          />
        `
      }
    </div>
  `;
}

/** Whether it is open is kept in the address. */
export function Disclosure({ id, summary, children }) {
  const shown = route.value.params.getAll("show");
  const open = shown.includes(id);
  const onClick = (event) => {
    event.preventDefault();
    go(linkWith({ show: open ? shown.filter((each) => each !== id) : [...shown, id] }), { replace: true });
  };
  return html`
    <details open=${open}>
      <summary onClick=${onClick}>
        <${Icon} name="chevron-down" />
        ${summary}
      </summary>
      ${open && html`<div class="disclosed">${children}</div>`}
    </details>
  `;
}
