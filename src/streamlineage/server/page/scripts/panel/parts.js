import { html } from "../core/ui.js";
import { Kind } from "../parts/icon.js";

export const Head = ({ type, icon, title, under, action, children }) => html`<header class="panel-head">
  <div class="asset">
    <${Kind} type=${type} icon=${icon} />
    <div class="grows"><h2>${title}</h2><small>${under}</small></div>
    ${action}
  </div>
  ${children}
</header>`;

export const Section = ({ title, children }) => html`<section><h3>${title}</h3>${children}</section>`;

export const code = (text) => text && html`<code>${text}</code>`;
