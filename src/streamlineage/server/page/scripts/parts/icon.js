import drawings from "../../vendor/lucide.js";
import { classes, h, html } from "../core/ui.js";

const KINDS = { dataset: "table-2", job: "cog" };

export const Icon = ({ name }) => html`
  <svg class=${classes("icon", name === "loader-circle" && "spin")} viewBox="0 0 24 24" aria-hidden="true">
    ${drawings[name].map(([tag, attributes]) => h(tag, attributes))}
  </svg>
`;

/** The mark of a dataset or a job, or any icon in the same frame. */
export const Kind = ({ type = "other", icon = KINDS[type] }) =>
  html`<span class="kind ${type}"><${Icon} name=${icon} /></span>`;
