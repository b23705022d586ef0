// How edges are told apart. No two differ by colour alone.
import drawings from "../../vendor/lucide.js";
import { h, html } from "../core/ui.js";

export const LOOKS = {
  observed: { label: "Observed", tone: "good", meaning: "A run proved this edge." },
  declared: { label: "Declared only", tone: "", meaning: "This edge is declared, and no current run proves it." },
  inferred: {
    label: "Inferred",
    tone: "warn",
    icon: "lightbulb",
    meaning: "Nothing reports this. It is a guess, and so is every path through it.",
  },
  stale: {
    label: "Stale",
    tone: "warn",
    icon: "clock",
    meaning: "This edge has no recent evidence, and may be gone.",
  },
  conflicting: {
    label: "Conflicting",
    tone: "bad",
    icon: "circle-exclamation-point",
    meaning: "Its run reported both success and failure.",
  },
  added: { label: "Added since", tone: "good", icon: "plus", meaning: "This edge did not exist then, and does now." },
  removed: { label: "Removed since", tone: "bad", icon: "minus", meaning: "This edge existed then, and does not now." },
  direct: {
    label: "Not masked here",
    tone: "info",
    meaning: "The value flows on, and the job reports that it does not mask it.",
  },
  masked: {
    label: "Masked here",
    tone: "masked",
    icon: "eye-off",
    meaning: "The job masks the value, as by hashing it.",
  },
  indirect: {
    label: "Indirect",
    tone: "",
    meaning: "The value only influences the output, as in a filter or a join.",
  },
  unreported: {
    label: "Masking unknown",
    tone: "",
    meaning: "The job reports this step, but not whether it masks the value.",
  },
  gap: {
    label: "Gap",
    tone: "warn",
    icon: "circle-question-mark",
    meaning: "The job's column lineage does not say, so this step is only possible.",
  },
};

export const Arrowheads = () => html`
  <defs>
    ${[...Object.keys(LOOKS), "fold", "lit"].map(
      (look) => html`
        <marker
          id="arrow-${look}"
          class="look-${look}"
          markerUnits="userSpaceOnUse"
          markerWidth="7"
          markerHeight="8"
          refX="6"
          refY="4"
          orient="auto"
        >
          <path d="M0,0.5L7,4L0,7.5Z" />
        </marker>
      `,
    )}
  </defs>
`;

export function Token({ look, at: [x, y] }) {
  const icon = LOOKS[look]?.icon;
  return (
    icon &&
    html`
      <g class="token" transform="translate(${x} ${y})">
        <circle r="8.5" />
        <g transform="scale(0.56) translate(-12 -12)">
          ${drawings[icon].map(([tag, attributes]) => h(tag, attributes))}
        </g>
      </g>
    `
  );
}
