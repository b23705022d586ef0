// The whole graph in small, with the part that is in view. A click or a drag moves that part.
import { useStore } from "../core/store.js";
import { classes, html } from "../core/ui.js";
import { boundsOf } from "./viewport.js";

const MOST = { width: 200, height: 150 };
const LEAST_SIDE = 44;

/** `seen` is a store of the rectangle that is in view. While that holds the whole graph, nothing is drawn. */
export function OverviewMap({ nodes, centres, start, seen, onMove }) {
  const view = useStore(seen);
  const { left, right, top, bottom } = boundsOf([...centres.values()]);
  if (!view || (view.left <= left && view.right >= right && view.top <= top && view.bottom >= bottom)) return null;
  const scale = Math.min(MOST.width / (right - left), MOST.height / (bottom - top));
  const [width, height] = [right - left, bottom - top].map((side) => Math.max(LEAST_SIDE, side * scale));
  function move(event) {
    if (!event.buttons) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      event.currentTarget.getScreenCTM().inverse(),
    );
    onMove(Math.min(Math.max(point.x, left), right), Math.min(Math.max(point.y, top), bottom));
  }
  const shapes = [...centres].map(([id, box]) => {
    const { type, failure, late } = nodes.get(id);
    const [across, down] = type === "job" ? [30, 30] : [box.width, box.height];
    const names = classes(type, id === start && "start", failure ? "failed" : late && "late");
    const [x, y] = [box.x - across / 2, box.y - down / 2];
    return html`<rect class=${names} x=${x} y=${y} width=${across} height=${down} rx="12" />`;
  });
  return html`
    <svg
      class="overview-map card"
      role="img"
      aria-label="Overview of the graph"
      width=${width}
      height=${height}
      viewBox="${left} ${top} ${right - left} ${bottom - top}"
      onPointerDown=${move}
      onPointerMove=${move}
    >
      ${shapes}
      <rect
        class="seen"
        x=${view.left}
        y=${view.top}
        width=${view.right - view.left}
        height=${view.bottom - view.top}
      />
    </svg>
  `;
}
