// Requests to the server that served the page, with the user's key or session.
import { queryOf } from "./route.js";
import { Store } from "./store.js";

export const API = new URL("api/v1/", document.baseURI);
const ITEM = `streamlineage.key ${API.pathname}`;

export const key = new Store(sessionStorage.getItem(ITEM));
key.listen((value) => (value ? sessionStorage.setItem(ITEM, value) : sessionStorage.removeItem(ITEM)));

/** Counts the replies that turned the present key, or the lack of one, away. */
export const refusals = new Store(0);

export class ApiError extends Error {
  /** The status is 0 where the server did not answer. */
  constructor(status, body) {
    const detail = Array.isArray(body?.detail) ? body.detail.map((each) => each.msg).join("; ") : body?.detail;
    super(detail || `the server answered with status ${status}`);
    // A proxy answers for a server that is down, and not in our form.
    this.status = status >= 502 && !detail ? 0 : status;
    this.candidates = body?.candidates ?? [];
  }

  get passes() {
    return this.status === 0 || this.status === 503;
  }
}

export async function request(path, params = {}, { signal, secret = key.value, body } = {}) {
  const url = new URL(path, API);
  url.search = queryOf(params);
  const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(url, { ...sent, headers, signal, cache: "no-store" }).catch(unanswered);
  if (reply.ok) return reply;
  if (reply.status === 401 && path !== "me" && !body) refusals.set(refusals.value + 1);
  throw new ApiError(reply.status, await reply.json().catch(() => null));
}

export async function get(path, params, options) {
  return (await request(path, params, options)).json().catch(unanswered);
}

function unanswered() {
  throw new ApiError(0, { detail: "the server does not answer" });
}
