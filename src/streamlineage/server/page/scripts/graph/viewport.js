// Panning and zooming. Nothing here runs when the graph changes, so the view stays where the user left it.
const MARGIN = 28;
const SMALLEST = 0.03;
const LEGIBLE = 0.72;
/** Slightly smaller text is better than a graph that just fails to fit. */
const BEARABLE = 0.62;

export class Viewport {
  #frame;
  #zoom;

  constructor(frame, world) {
    this.#frame = d3.select(frame);
    this.#zoom = d3
      .zoom()
      .scaleExtent([SMALLEST, 2])
      .clickDistance(4)
      .on("zoom", ({ transform: { x, y, k } }) => {
        world.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
        frame.style.backgroundPosition = `${x}px ${y}px`;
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

  /** Shows all the boxes. With `around`, it stays legible, and shows as much around that one as it can. */
  fit(boxes, around) {
    const { width, height } = this.#frame.node().getBoundingClientRect();
    const span = (axis, size) => [
      d3.min(boxes, (box) => box[axis] - box[size] / 2),
      d3.max(boxes, (box) => box[axis] + box[size] / 2),
    ];
    const [[left, right], [top, bottom]] = [span("x", "width"), span("y", "height")];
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
