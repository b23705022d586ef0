// Draws a scene, and keeps the viewport and the focus while the scene changes.
import { Store } from "../core/store.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../core/ui.js";
import { IconButton } from "../parts/widgets.js";
import { Edge } from "./edges.js";
import { KEYS_HELP, pressed } from "./keys.js";
import { arrange, gapsFor, measure, pathOf, shapeOf } from "./layout.js";
import { Arrowheads } from "./looks.js";
import { GraphNode } from "./nodes.js";
import { OverviewMap } from "./overview-map.js";
import { Viewport } from "./viewport.js";

const byId = (one, other) => (one.id < other.id ? -1 : 1);
const placeOf = (target) => ({
  id: target.closest("[data-id]")?.dataset.id,
  column: target.closest("[data-column]")?.dataset.column,
});

/** The view is fitted afresh when `framing` changes, and at no other time. `opened` counts the expanded sides. */
export function Canvas({ scene, selected, columns, framing, opened, children }) {
  const [frame, world, viewport] = [useRef(), useRef(), useRef()];
  const seen = useMemo(() => new Store(), []);
  const [focused, setFocused] = useState({});
  const [hovered, setHovered] = useState({});
  // Sorted, so that the layout is the same each time, and no element is moved and loses the focus.
  const nodes = useMemo(() => new Map(measure(scene.nodes.toSorted(byId)).map((node) => [node.id, node])), [scene]);
  const edges = useMemo(() => scene.edges.toSorted(byId), [scene]);
  const active = [focused.id, selected, scene.start, scene.nodes[0].id].find((id) => nodes.has(id));
  // New gaps also make the layout forget the earlier one.
  const gaps = useMemo(() => gapsFor(scene.nodes, columns), [framing]);
  const placed = useSteadyLayout([...nodes.values()], edges, gaps, active);
  const paths = useMemo(
    () => edges.map((edge) => pathOf(edge, nodes.get(edge.source), nodes.get(edge.target), placed)),
    [placed, scene],
  );

  const elementOf = (id) => [...world.current.querySelectorAll(".node")].find((each) => each.dataset.id === id);
  const focus = (id) => elementOf(id).querySelector(".face").focus({ preventScroll: true });
  const fit = (around) => viewport.current.fit([...placed.centres.values()], around);
  useLayoutEffect(() => {
    viewport.current ??= new Viewport(frame.current, world.current, seen);
    fit(placed.centres.get(scene.start) ?? placed.centres.get(scene.nodes[0].id));
  }, [framing]);
  // What the user has just opened is brought into view. What an event adds is not.
  const before = useRef();
  useLayoutEffect(() => {
    if (before.current?.framing === framing && opened > before.current.opened) {
      const added = [...nodes.keys()].filter((id) => !before.current.nodes.has(id));
      for (const id of added.length ? [...added, active] : [])
        viewport.current.reveal(elementOf(id).getBoundingClientRect());
    }
    before.current = { framing, opened, nodes };
  }, [nodes]);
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
    const context = {
      active,
      element: elementOf(active),
      focus,
      centres: placed.centres,
      edges,
      viewport: viewport.current,
      fit,
    };
    if (pressed(event, context)) event.preventDefault();
  }
  function onPointerOver({ target }) {
    const place = placeOf(target);
    if (place.id !== hovered.id || place.column !== hovered.column) setHovered(place);
  }

  const spot = hovered.id ? hovered : focused.column ? focused : { id: selected === scene.start ? null : selected };
  const lit = (edge) =>
    edge.id === selected || (edge.job && edge.job === spot.id) || touches(edge, spot, spot.column === undefined);
  return html`
    <div class="stage">
      <div
        ref=${frame}
        class="canvas"
        role="application"
        aria-label="Lineage graph"
        aria-describedby="graph-keys"
        onFocusIn=${onFocusIn}
        onKeyDown=${onKeyDown}
        onPointerOver=${onPointerOver}
        onPointerLeave=${() => setHovered({})}
      >
        <div ref=${world} class="world">
          <div>
            ${[...nodes.values()].map(
              (node) => html`
                <${GraphNode}
                  key=${node.id}
                  node=${node}
                  at=${placed.centres.get(node.id)}
                  start=${node.id === scene.start}
                  selection=${selected}
                  active=${node.id === active}
                />
              `,
            )}
          </div>
          <svg class="edges" role="group" aria-label="Edges">
            <${Arrowheads} />
            ${edges.map(
              (edge, index) => html`
                <${Edge}
                  key=${edge.id}
                  edge=${edge}
                  path=${paths[index]}
                  known=${scene.known}
                  lit=${lit(edge)}
                  selected=${edge.id === selected}
                  active=${touches(edge, { id: active, column: focused.column })}
                />
              `,
            )}
          </svg>
        </div>
      </div>
      <div class="stage-notes">${children}</div>
      <ul id="graph-keys" class="keys-help">
        ${KEYS_HELP.map(
          ([keys, deed]) => html`
            <li>
              <kbd>${keys}</kbd> ${deed}
            </li>
          `,
        )}
      </ul>
      <${OverviewMap}
        nodes=${nodes}
        centres=${placed.centres}
        start=${scene.start}
        seen=${seen}
        onMove=${(x, y) => viewport.current.centreOn(x, y)}
      />
      <div class="zoom card">
        <${IconButton} icon="plus" label="Zoom in" onClick=${() => viewport.current.zoomBy(1.25)} />
        <${IconButton} icon="minus" label="Zoom out" onClick=${() => viewport.current.zoomBy(0.8)} />
        <${IconButton} icon="maximize" label="Fit the whole graph" onClick=${() => fit()} />
      </div>
    </div>
  `;
}

/** Lays out again only when the shape changes, and then leaves the node that the user is on where it was. */
function useSteadyLayout(nodes, edges, gaps, anchor) {
  const last = useRef();
  return useMemo(() => {
    const earlier = last.current?.gaps === gaps ? last.current.centres : undefined;
    last.current = { ...arrange(nodes, edges, gaps, anchor, earlier), gaps };
    return last.current;
  }, [shapeOf(nodes, edges), gaps]);
}

/** An end that is no single column counts as the node's own. */
function touches(edge, { id, column }, anyColumn) {
  const meets = (end, name) =>
    end === id && (anyColumn || (column === undefined ? name == null || name === "*" : name === column));
  return meets(edge.source, edge.source_column) || meets(edge.target, edge.target_column);
}
