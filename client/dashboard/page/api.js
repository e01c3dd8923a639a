// The daemon's JSON API. The token comes in the link's fragment and is kept for this tab alone.

const PATIENCE_MS = 15000;
const CHANGE_PATIENCE_MS = 90000; // a change may wait for an account manager

export function takeToken() {
  const found = /^#token=(\w+)$/.exec(location.hash);
  if (!found) return;
  sessionStorage.setItem("token", found[1]);
  history.replaceState(null, "", location.pathname);
}

export const hasToken = () => sessionStorage.getItem("token") !== null;

async function call(path, options) {
  const response = await fetch(`api/${path}`, {signal: AbortSignal.timeout(PATIENCE_MS), ...options});
  if (response.status === 401) sessionStorage.removeItem("token");
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

const authorization = () => hasToken() ? {"Authorization": `Bearer ${sessionStorage.getItem("token")}`} : {};

// From another machine, only the token tells whose tasks these are.
export const get = (path, parameters = {}) =>
  call(`${path}?${new URLSearchParams(parameters)}`, {headers: authorization()});

export const post = (path, body) => call(path, {
  method: "POST",
  signal: AbortSignal.timeout(CHANGE_PATIENCE_MS),
  headers: {...authorization(), "Content-Type": "application/json"},
  body: JSON.stringify(body),
});
