// Light or dark: as the system has it, until the user chooses.
import { Store } from "./store.js";

const ITEM = "streamlineage.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = () => (system.matches ? "dark" : "light");

export const theme = new Store();
theme.listen((value) => (document.documentElement.dataset.theme = value));

const refresh = () => theme.set(localStorage.getItem(ITEM) ?? ofSystem());
system.addEventListener("change", refresh);
refresh();

export function switchTheme() {
  const other = theme.value === "dark" ? "light" : "dark";
  if (other === ofSystem()) localStorage.removeItem(ITEM);
  else localStorage.setItem(ITEM, other);
  refresh();
}
