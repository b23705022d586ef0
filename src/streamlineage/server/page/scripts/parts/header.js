// The bar above every view: where to go, the search field, whether the page is live, and who is signed in.
import { key } from "../core/api.js";
import { linkTo, linkWith } from "../core/route.js";
import { useStore } from "../core/store.js";
import { switchTheme, theme } from "../core/theme.js";
import { html } from "../core/ui.js";
import { FilterInput } from "./filter.js";
import { Pulse } from "./freshness.js";
import { Icon } from "./icon.js";
import { IconButton } from "./widgets.js";

const TABS = { search: "Catalog", late: "Late", runs: "Runs", history: "History", copies: "Copies", health: "Health" };

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  const input = document.querySelector(".finder input");
  input?.focus();
  input?.select();
});

export function Header({ me, view, params }) {
  const dark = useStore(theme) === "dark";
  const searching = view === "search";
  const tab = ([name, label]) =>
    html`<a href=${linkTo(name)} aria-current=${view === name ? "page" : undefined}>${label}</a>`;
  return html`
    <header class="top">
      <a class="brand" href=${linkTo("search")}>
        <img src="page/logo.svg" alt="" width="24" height="24" />
        <span class="wide-only">streamlineage</span>
      </a>
      ${
        me?.may_read &&
        html`
          <nav aria-label="Views">${Object.entries(TABS).map(tab)}</nav>
          <div class="finder" role="search" onKeyDown=${toResults}>
            <${Icon} name="search" />
            <${FilterInput}
              aria-label="Search"
              placeholder="Search names, columns, owners, tags and terms"
              value=${(searching && params.get("q")) || ""}
              linkFor=${(q) => (searching ? linkWith({ q, page: null }) : linkTo("search", { q }))}
            />
            <kbd aria-hidden="true">/</kbd>
          </div>
        `
      }
      <div class="top-end">
        ${me?.may_read && html`<${Pulse} />`}
        <a class="reference" href="docs" title="The HTTP API's reference">API</a>
        <${IconButton}
          icon=${dark ? "sun" : "moon"}
          label=${dark ? "Use the light theme" : "Use the dark theme"}
          onClick=${switchTheme}
        />
        ${
          (me?.key_name ?? me?.user) &&
          html`
            <span class="muted wide-only" title="The role is ${me.role}">${me.key_name ?? me.user}</span>
            <${IconButton} icon="log-out" label="Sign out" onClick=${() => key.set(null)} />
          `
        }
      </div>
    </header>
  `;
}

function toResults(event) {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  document.querySelector(".results .asset-name")?.focus();
}
