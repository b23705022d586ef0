// Going back returns to the place that was left: how far the view was scrolled, and the link that was followed.
import { useLayoutEffect } from "./ui.js";

const PATIENCE_MS = 10_000;

/** The place is kept in the history's entry, so a new visit to the same address begins at the top. */
export function useKeptPlace(scroller, address) {
  useLayoutEffect(() => {
    const keep = ({ target }) => {
      const link = scroller.current.contains(target) && target.closest("a")?.getAttribute("href");
      history.replaceState({ top: scroller.current.scrollTop, link }, "");
    };
    // Every way out but the browser's own buttons begins with one of these.
    const events = ["click", "change", "scrollend"];
    for (const name of events) addEventListener(name, keep, true);
    return () => {
      for (const name of events) removeEventListener(name, keep, true);
    };
  }, []);
  useLayoutEffect(() => (history.state?.top ? returnTo(scroller.current, history.state) : undefined), [address]);
}

/** The view has yet to load, so this waits for it to grow. */
function returnTo(scroller, { top, link }) {
  const attempt = () => {
    if (scroller.querySelector('[aria-busy="true"]') || scroller.scrollHeight - scroller.clientHeight < top - 1) return;
    scroller.scrollTop = top;
    const followed = [...scroller.querySelectorAll("a")].find((each) => each.getAttribute("href") === link);
    followed?.focus({ preventScroll: true });
    stop();
  };
  const watcher = new MutationObserver(attempt);
  const timer = setTimeout(() => stop(), PATIENCE_MS);
  const stop = () => {
    watcher.disconnect();
    clearTimeout(timer);
  };
  watcher.observe(scroller, { childList: true, subtree: true, attributeFilter: ["aria-busy"] });
  attempt();
  return stop;
}
