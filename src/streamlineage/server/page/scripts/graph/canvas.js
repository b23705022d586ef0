// Draws a scene, and keeps the viewport and the focus while the scene changes.
import { classes, html, useLayoutEffect, useMemo, useRef, useState } from "../core/ui.js";
import { IconButton } from "../parts/widgets.js";
import { linkSelecting } from "./address.js";
import { KEYS_HELP, pressed } from "./keys.js";
import { arrange, gapsFor, measure, pathOf, shapeOf } from "./layout.js";
import { Arrowheads, LOOKS, Token } from "./looks.js";
import { GraphNode } from "./nodes.js";
import { Viewport } from "./viewport.js";

const byId = (one, other) => (one.id < other.id ? -1 : 1);
const placeOf = (target) => ({ id: target.closest("[data-id]")?.dataset.id, column: target.closest("[data-column]")?.dataset.column });

/** The view is fitted afresh when `framing` changes, and at no other time. */
export function Canvas({ scene, selected, columns, framing }) {
  const [frame, world, viewport] = [useRef(), useRef(), useRef()];
  const [focused, setFocused] = useState({});
  const [hovered, setHovered] = useState({});
  // Sorted, so that the layout is the same each time, and no element is moved and loses the focus.
  const nodes = useMemo(() => new Map(measure(scene.nodes.toSorted(byId)).map((node) => [node.id, node])), [scene]);
  const edges = useMemo(() => scene.edges.toSorted(byId), [scene]);
  const active = [focused.id, selected, scene.start].find((id) => nodes.has(id));
  const gaps = useMemo(() => gapsFor(scene.nodes, columns), [framing]);
  const placed = useSteadyLayout([...nodes.values()], edges, gaps, active);
  const paths = useMemo(() => edges.map((edge) => pathOf(edge, nodes.get(edge.source), nodes.get(edge.target), placed)), [placed, scene]);

  const elementOf = (id) => [...world.current.querySelectorAll(".node")].find((each) => each.dataset.id === id);
  const focus = (id) => elementOf(id).querySelector(".face").focus({ preventScroll: true });
  const fit = (around) => viewport.current.fit([...placed.centres.values()], around);
  useLayoutEffect(() => {
    viewport.current ??= new Viewport(frame.current, world.current);
    fit(placed.centres.get(scene.start));
  }, [framing]);
  const hadFocus = frame.current?.contains(document.activeElement);
  useLayoutEffect(() => {
    if (hadFocus && !frame.current.contains(document.activeElement)) focus(active);
  });

  function onFocusIn({ target }) {
    if (placeOf(target).id) setFocused(placeOf(target));
    if (target.matches(":focus-visible")) viewport.current.reveal(target.getBoundingClientRect());
  }
  function onKeyDown(event) {
    if (event.ctrlKey || event.metaKey || (event.altKey && event.key.startsWith("Arrow"))) return;
    const context = { active, element: elementOf(active), focus, centres: placed.centres, edges, viewport: viewport.current, fit };
    if (pressed(event, context)) event.preventDefault();
  }
  function onPointerOver({ target }) {
    const place = placeOf(target);
    if (place.id !== hovered.id || place.column !== hovered.column) setHovered(place);
  }

  const spot = hovered.id ? hovered : focused.column ? focused : { id: selected === scene.start ? null : selected };
  const lit = (edge) => edge.id === selected || (edge.job && edge.job === spot.id) || touches(edge, spot, spot.column === undefined);
  return html`<div class="stage">
    <div ref=${frame} class="canvas" role="application" aria-label="Lineage graph" aria-describedby="graph-keys" onFocusIn=${onFocusIn} onKeyDown=${onKeyDown} onPointerOver=${onPointerOver} onPointerLeave=${() => setHovered({})}>
      <div ref=${world} class="world">
        <div>
          ${[...nodes.values()].map(
            (node) => html`<${GraphNode} key=${node.id} node=${node} at=${placed.centres.get(node.id)} start=${node.id === scene.start} selected=${node.id === selected} active=${node.id === active} />`,
          )}
        </div>
        <svg class="edges" role="group" aria-label="Edges">
          <${Arrowheads} />
          ${edges.map(
            (edge, index) => html`<${Edge} key=${edge.id} edge=${edge} path=${paths[index]} known=${scene.known} lit=${lit(edge)} selected=${edge.id === selected} active=${touches(edge, { id: active, column: focused.column })} />`,
          )}
        </svg>
      </div>
    </div>
    <ul id="graph-keys" class="keys-help">${KEYS_HELP.map(([keys, deed]) => html`<li><kbd>${keys}</kbd> ${deed}</li>`)}</ul>
    <div class="zoom card">
      <${IconButton} icon="plus" label="Zoom in" onClick=${() => viewport.current.zoomBy(1.25)} />
      <${IconButton} icon="minus" label="Zoom out" onClick=${() => viewport.current.zoomBy(0.8)} />
      <${IconButton} icon="maximize" label="Fit the whole graph" onClick=${() => fit()} />
    </div>
  </div>`;
}

/** Lays out again only when the shape changes, and then leaves the node that the user is on where it was. */
function useSteadyLayout(nodes, edges, gaps, anchor) {
  const last = useRef();
  return useMemo(() => {
    last.current = arrange(nodes, edges, gaps, anchor, last.current?.centres.get(anchor));
    return last.current;
  }, [shapeOf(nodes, edges), gaps]);
}

/** An end that is no single column counts as the node's own. */
function touches(edge, { id, column }, anyColumn) {
  const meets = (end, name) => end === id && (anyColumn || (column === undefined ? name == null || name === "*" : name === column));
  return meets(edge.source, edge.source_column) || meets(edge.target, edge.target_column);
}

function Edge({ edge, path, known, lit, selected, active }) {
  const plain = ["observed", "unreported"].includes(edge.look);
  const line = html`<path class="line" d=${path.d} marker-end="url(#arrow-${lit && plain ? "lit" : edge.look})" />`;
  if (edge.look === "fold") return html`<g class="edge look-fold">${line}</g>`;
  const end = (id, column) => known.get(id).name + (column ? `, column ${column},` : "");
  const label = `${LOOKS[edge.look].label} edge from ${end(edge.source, edge.source_column)} to ${end(edge.target, edge.target_column)}`.replace(/,$/, "");
  return html`<a class=${classes("edge", `look-${edge.look}`, lit && "lit", lit && plain && "look-lit", selected && "selected")} href=${linkSelecting(edge.id)} tabindex=${active ? 0 : -1} aria-label=${label}>
    <title>${label}</title>
    <path class="reach" d=${path.d} />${line}<${Token} look=${edge.look} at=${path.middle} />
  </a>`;
}
