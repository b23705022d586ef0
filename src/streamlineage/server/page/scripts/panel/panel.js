// The side panel: all that is known of what is selected.
import { html, useLayoutEffect, useRef } from "../core/ui.js";
import { linkSelecting } from "../graph/address.js";
import { Waiting } from "../parts/states.js";
import { Notice } from "../parts/widgets.js";
import { AssetPanel } from "./asset.js";
import { EdgePanel, StepPanel } from "./edge.js";
import { FoldPanel } from "./fold.js";

export function Panel({ scene, selected, params, column, me, loading }) {
  const panel = useRef();
  // A link in the panel usually replaces itself, and the keyboard should go on from here.
  const hadFocus = panel.current?.contains(document.activeElement);
  useLayoutEffect(() => {
    if (hadFocus && !panel.current.contains(document.activeElement)) panel.current.focus({ preventScroll: true });
  });
  const place = [selected, params.get("tab"), params.get("run")].join();
  useLayoutEffect(() => {
    panel.current.scrollTop = 0;
  }, [place]);

  function content() {
    const node = scene.known.get(selected) ?? scene.nodes.find(({ id }) => id === selected);
    const edge = [...scene.edges, ...(scene.tableEdges ?? [])].find(({ id }) => id === selected);
    if (node?.type === "fold") return html`<${FoldPanel} key=${selected} fold=${node} params=${params} />`;
    if (node)
      return html`
        <${AssetPanel}
          key=${selected}
          node=${node}
          scene=${scene}
          params=${params}
          me=${me}
          column=${selected === scene.start && column}
        />
      `;
    if (edge) return html`<${edge.job ? StepPanel : EdgePanel} edge=${edge} known=${scene.known} />`;
    if (loading) return html`<${Waiting} />`;
    return html`
      <div class="panel-body">
        <${Notice}>What was selected is no longer in this graph.<//>
        <a href=${linkSelecting(null)}>Back to ${scene.known.get(scene.start).name}</a>
      </div>
    `;
  }
  return html`
    <aside ref=${panel} class="panel" aria-label="Details" tabindex="-1" data-landing onKeyDown=${backToGraph}>
      ${content()}
    </aside>
  `;
}

function backToGraph({ key, target }) {
  const clearsField = target.matches("input") && target.value;
  if (key === "Escape" && !clearsField) document.querySelector('.face[tabindex="0"]').focus();
}
