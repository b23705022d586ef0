// The keyboard on the graph.
const PAN = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const KEYS_HELP = [
  ["Arrows", "move"],
  ["Enter", "details"],
  ["[ ]", "expand or collapse"],
  ["Tab", "edges"],
  ["+ − 0", "zoom"],
  ["Shift+Arrows", "pan"],
];

/** Says whether the key meant something. */
export function pressed({ key, shiftKey, target }, { active, element, focus, centres, edges, viewport, fit }) {
  const arrow = ARROWS[key];
  const commands = {
    "[": () => element.querySelector(".handle.upstream")?.click(),
    "]": () => element.querySelector(".handle.downstream")?.click(),
    "+": () => viewport.zoomBy(1.25),
    "=": () => viewport.zoomBy(1.25),
    "-": () => viewport.zoomBy(0.8),
    0: fit,
    " ": () => target.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true })),
  };
  if (!arrow) {
    commands[key]?.();
    return key in commands;
  }
  const lines = [...element.querySelectorAll(".face, a.row")];
  const line = arrow[1] && lines.includes(target) && lines[lines.indexOf(target) + arrow[1]];
  if (shiftKey) viewport.panBy(-arrow[0] * PAN, -arrow[1] * PAN);
  else if (line) line.focus();
  else focus(nearest(active, arrow, centres, edges) ?? active);
  return true;
}

/** Sideways, a neighbour comes before any other node. Up and down keep to the layer. */
function nearest(id, [dx, dy], centres, edges) {
  const here = centres.get(id);
  const neighbours = new Set(
    edges.flatMap(({ source, target }) => (source === id ? [target] : target === id ? [source] : [])),
  );
  const ahead = [...centres].filter(([, { x, y }]) =>
    dx ? (x - here.x) * dx > 1 : Math.abs(x - here.x) < 1 && (y - here.y) * dy > 0,
  );
  const joined = dx ? ahead.filter(([other]) => neighbours.has(other)) : [];
  return d3.least(joined.length ? joined : ahead, ([, { x, y }]) => Math.hypot(x - here.x, y - here.y))?.[0];
}
