// What the lines and marks of a picture mean. It lists only those that are drawn, so that none is taken for another.
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { LOOKS, Token } from "./looks.js";
import { marksOn } from "./nodes.js";

/** By icon. A mark's own title says more. */
const MARKS = {
  "circle-x": "Failed",
  "circle-exclamation-point": "Failed check",
  hourglass: "Late",
  "triangle-exclamation-point": "Deprecated",
  "badge-check": "Certified",
  "circle-question-mark": "Possibly involved",
};

export function Legend({ scene: { nodes, edges } }) {
  const looks = new Set(edges.map((edge) => edge.look));
  const marks = nodes.filter((node) => node.type !== "fold").flatMap(marksOn);
  const tones = new Map(marks.map(([tone, icon]) => [icon, tone]));
  return html`
    <ul class="legend" aria-label="Legend">
      ${Object.keys(LOOKS).map((look) => looks.has(look) && html`<${Line} look=${look} />`)}
      ${Object.entries(MARKS).map(
        ([icon, label]) =>
          tones.has(icon) && html`<li><span class="sign ${tones.get(icon)}"><${Icon} name=${icon} /></span>${label}</li>`,
      )}
    </ul>
  `;
}

const Line = ({ look }) => html`
  <li title=${LOOKS[look].meaning}>
    <svg class="edge look-${look}" width="32" height="18" aria-hidden="true">
      <path class="line" d="M1,9H31" />
      <${Token} look=${look} at=${[16, 9]} />
    </svg>
    ${LOOKS[look].label}
  </li>
`;
