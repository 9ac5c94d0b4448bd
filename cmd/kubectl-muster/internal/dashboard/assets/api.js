// Requests to kubectl muster dashboard.
import { get, link } from './state.js';

// Not a cookie: a browser sends those to every port of the host, and so to other users' servers.
const tokenKey = 'muster-token';
const timeout = 15_000;

/** Moves the token out of the address, so that a copied link does not carry it. */
export function adoptToken() {
  if (!get('token')) return;
  localStorage.setItem(tokenKey, get('token'));
  history.replaceState(null, '', link({ token: '' }));
}

/** Never fails. Beside the server's states, an answer may be 'offline' or 'locked'. */
export async function ask(route, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  try {
    const response = await fetch(`api/${route}?${query}`, {
      headers: { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem(tokenKey) ?? '')}` },
      signal: AbortSignal.timeout(timeout),
    });
    if (response.status === 401) return { state: 'locked' };
    return response.ok ? await response.json() : { state: 'error', problem: await response.text() };
  } catch {
    return { state: 'offline' };
  }
}
