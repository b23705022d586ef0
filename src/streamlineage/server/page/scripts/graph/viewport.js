// Panning and zooming. Nothing here runs when the graph changes, so the view stays where the user left it.
const MARGIN = 28;
const SMALLEST = 0.03;
const LEGIBLE = 0.9;
/** Slightly smaller text is better than a graph that just fails to fit. */
const BEARABLE = 0.8;

export const boundsOf = (boxes) => ({
  left: d3.min(boxes, ({ x, width }) => x - width / 2),
  right: d3.max(boxes, ({ x, width }) => x + width / 2),
  top: d3.min(boxes, ({ y, height }) => y - height / 2),
  bottom: d3.max(boxes, ({ y, height }) => y + height / 2),
});

export class Viewport {
  #frame;
  #zoom;

  /** `seen` is a store, which is kept at the rectangle of the world that is in view. */
  constructor(frame, world, seen) {
    const measure = () => {
      const { x, y, k } = d3.zoomTransform(frame);
      seen.set({ left: -x / k, top: -y / k, right: (frame.clientWidth - x) / k, bottom: (frame.clientHeight - y) / k });
    };
    new ResizeObserver(measure).observe(frame);
    this.#frame = d3.select(frame);
    this.#zoom = d3
      .zoom()
      .scaleExtent([SMALLEST, 2])
      .clickDistance(4)
      .on("zoom", ({ transform: { x, y, k } }) => {
        world.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
        frame.style.backgroundPosition = `${x}px ${y}px`;
        measure();
      });
    this.#frame.call(this.#zoom).on("dblclick.zoom", null);
  }

  zoomBy(factor) {
    this.#frame.call(this.#zoom.scaleBy, factor);
  }

  panBy(x, y) {
    const { k } = d3.zoomTransform(this.#frame.node());
    this.#frame.call(this.#zoom.translateBy, x / k, y / k);
  }

  centreOn(x, y) {
    this.#frame.call(this.#zoom.translateTo, x, y);
  }

  /** Shows all the boxes. With `around`, it stays legible, and shows as much around that one as it can. */
  fit(boxes, around) {
    const { width, height } = this.#frame.node().getBoundingClientRect();
    const { left, right, top, bottom } = boundsOf(boxes);
    const whole = Math.min(1.1, (width - 2 * MARGIN) / (right - left), (height - 2 * MARGIN) / (bottom - top));
    const k = Math.max(whole, around && whole < BEARABLE ? LEGIBLE : SMALLEST);
    const centre = (low, high, room, wanted) => {
      const half = (room / 2 - MARGIN) / k;
      return !around || high - low <= 2 * half ? (low + high) / 2 : Math.min(Math.max(wanted, low + half), high - half);
    };
    const [x, y] = [centre(left, right, width, around?.x), centre(top, bottom, height, around?.y)];
    this.#frame.call(
      this.#zoom.transform,
      d3.zoomIdentity.translate(Math.round(width / 2 - k * x), Math.round(height / 2 - k * y)).scale(k),
    );
  }

  /** Pans just far enough to show a rectangle of the screen. */
  reveal(box) {
    const frame = this.#frame.node().getBoundingClientRect();
    const shift = (low, high) =>
      Math.max(frame[low] + MARGIN - box[low], Math.min(0, frame[high] - MARGIN - box[high]));
    this.panBy(shift("left", "right"), shift("top", "bottom"));
  }
}
