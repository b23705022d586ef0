// What stands in for a view that has nothing to show.
import { sentence } from "../core/format.js";
import { html } from "../core/ui.js";
import { Kind } from "./icon.js";
import { Notice } from "./widgets.js";

export const State = ({ icon, title, level = "h1", children }) =>
  html`<section class="state"><${Kind} icon=${icon} /><${level}>${title}<//>${children}</section>`;

export const Waiting = () => html`<p class="waiting">Loading…</p>`;

export function Trouble({ error, children }) {
  if (error.status === 0) {
    return html`<${State} icon="plug-zap" title="The server does not answer">
      <p>Check that <code>streamlineage serve</code> is running. This page keeps trying, and carries on by itself.</p>
    <//>`;
  }
  if (error.status === 503) {
    return html`<${State} icon="loader-circle" title="Catching up">
      <p>The server shows nothing until it has read the whole graph. This page carries on by itself.</p>
      <p>${sentence(error.message)}</p>
    <//>`;
  }
  const [icon, title] =
    error.status === 403 ? ["lock", "Your key does not allow this"] : ["circle-x", "This cannot be shown"];
  return html`<${State} icon=${icon} title=${title}><p>${sentence(error.message)}</p>${children}<//>`;
}

/** For a part of a view: what `children` makes of the data, or why there is none. */
export function Loaded({ from: { data, error, loading }, children }) {
  if (data) return children(data, loading);
  if (!error) return html`<${Waiting} />`;
  return html`<${Notice} tone=${error.passes ? "warn" : ""}>${sentence(error.message)}<//>`;
}
