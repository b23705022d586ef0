// A value that components can watch.
import { useLayoutEffect, useState } from "./ui.js";

export class Store {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const listener of [...this.#listeners]) listener(value);
  }

  /** Returns a function that stops the listening. */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore(store) {
  const [, show] = useState(store.value);
  useLayoutEffect(() => {
    show(store.value);
    return store.listen(show);
  }, [store]);
  return store.value;
}
