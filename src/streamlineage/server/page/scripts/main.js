// Finds out who the user is, and shows the view that the address names.
import { key, refusals } from "./core/api.js";
import { followChanges } from "./core/live.js";
import { useLoaded } from "./core/loading.js";
import { useKeptPlace } from "./core/place.js";
import { route } from "./core/route.js";
import { useStore } from "./core/store.js";
import { html, render, useEffect, useErrorBoundary, useRef } from "./core/ui.js";
import { GraphView } from "./graph/view.js";
import { Banner } from "./parts/freshness.js";
import { Header } from "./parts/header.js";
import { State, Trouble, Waiting } from "./parts/states.js";
import { Copies } from "./views/copies.js";
import { Health } from "./views/health.js";
import { History } from "./views/history.js";
import { Late } from "./views/late.js";
import { AllRuns, IncompleteRuns } from "./views/runs.js";
import { Search } from "./views/search.js";
import { SignIn } from "./views/sign-in.js";
import { Trace } from "./views/trace.js";

const VIEWS = new Map([
  ["search", Search],
  ["graph", GraphView],
  ["late", Late],
  ["runs", AllRuns],
  ["history", History],
  ["trace", Trace],
  ["copies", Copies],
  ["health", Health],
  ["incomplete", IncompleteRuns],
]);

function App() {
  const { view, params } = useStore(route);
  const secret = useStore(key);
  const asking = JSON.stringify([secret, useStore(refusals) > 0]);
  const { data, error, loading } = useLoaded(asking, (get) => get("me"), { live: false });
  const me = loading ? undefined : data;
  const reading = Boolean(me?.may_read);
  useEffect(() => (reading ? followChanges() : undefined), [reading, secret]);
  useEffect(() => refusals.set(0), [secret]);

  // After following a link, the keyboard goes on from the new view.
  const main = useRef();
  const place = JSON.stringify([view, params.get("type"), params.get("namespace"), params.get("name")]);
  const first = useRef(true);
  useEffect(() => {
    if (!first.current && document.activeElement === document.body) main.current.focus();
    first.current = false;
    if (!history.state?.top) main.current.scrollTop = 0;
  }, [place]);
  useKeptPlace(main, params);

  function content() {
    if (reading) return html`<${Guarded} key=${view} view=${view} params=${params} me=${me} />`;
    if (me || error?.status === 401) return html`<${SignIn} me=${me} />`;
    return error ? html`<${Trouble} error=${error} />` : html`<${Waiting} />`;
  }
  return html`
    <button type="button" class="button skip" onClick=${() => main.current.focus()}>Skip to the content</button>
    <${Header} me=${me} view=${view} params=${params} />
    <${Banner} shown=${reading} />
    <main ref=${main} tabindex="-1">${content()}</main>
  `;
}

function Guarded({ view, ...props }) {
  const [fault, retry] = useErrorBoundary((fault) => console.error(fault));
  useEffect(retry, [props.params]);
  if (fault) return html`<${Trouble} error=${fault} />`;
  return html`<${VIEWS.get(view) ?? Nowhere} ...${props} />`;
}

const Nowhere = () => html`
  <${State} icon="circle-question-mark" title="There is no such view">
    <a class="button" href="#/search">Go to search</a>
  <//>
`;

render(html`<${App} />`, document.getElementById("app"));
