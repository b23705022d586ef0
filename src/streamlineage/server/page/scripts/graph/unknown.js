// What stands in for the graph of a name that is unknown or ambiguous.
import { sentence } from "../core/format.js";
import { linkTo, linkToNode } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { State } from "../parts/states.js";
import { Asset } from "../parts/widgets.js";

export function Unknown({ asked: { start, column }, error: { status, candidates, message }, me }) {
  if (column && !candidates.length) {
    return html`<${State} icon="circle-question-mark" title="There is nothing to follow">
      <p>${sentence(message)}</p>
      <a class="button" href=${linkToNode(start, { tab: "schema" })}>Go to ${start.name}</a>
    <//>`;
  }
  const unless = me.restricted ? ", or your key may not see it" : "";
  const close = candidates.length ? " These come close:" : "";
  const [title, text] =
    status === 404
      ? [`“${start.name}” was not found`, `No dataset or job has that name${unless}. Once one does, it appears.${close}`]
      : [`Which ${start.name}?`, "Several datasets or jobs have this name."];
  const choices = candidates.map((node) => html`<li><${Asset} node=${node} /></li>`);
  return html`<${State} icon="circle-question-mark" title=${title}>
    <p>${text}</p>
    ${choices.length > 0 && html`<ul class="card">${choices}</ul>`}
    <a class="button" href=${linkTo("search", { q: start.name })}><${Icon} name="search" />Search for it</a>
  <//>`;
}
