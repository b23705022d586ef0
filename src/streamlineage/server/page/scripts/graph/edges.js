// An edge as it is drawn: a wide, unseen line takes the clicks.
import { classes, html } from "../core/ui.js";
import { linkSelecting } from "./address.js";
import { LOOKS, Token } from "./looks.js";

export function Edge({ edge, path, known, lit, selected, active }) {
  const plain = ["observed", "unreported"].includes(edge.look);
  const line = html`<path class="line" d=${path.d} marker-end="url(#arrow-${lit && plain ? "lit" : edge.look})" />`;
  if (edge.look === "fold") return html`<g class="edge look-fold">${line}</g>`;
  const end = (id, column) => known.get(id).name + (column ? `, column ${column}` : "");
  const from = end(edge.source, edge.source_column) + (edge.source_column ? "," : "");
  const label = `${LOOKS[edge.look].label} edge from ${from} to ${end(edge.target, edge.target_column)}`;
  return html`
    <a
      class=${classes("edge", `look-${edge.look}`, lit && "lit", lit && plain && "look-lit", selected && "selected")}
      href=${linkSelecting(edge.id)}
      tabindex=${active ? 0 : -1}
      aria-label=${label}
    >
      <title>${label}</title>
      <path class="reach" d=${path.d} />
      ${line}
      <${Token} look=${edge.look} at=${path.middle} />
    </a>
  `;
}
