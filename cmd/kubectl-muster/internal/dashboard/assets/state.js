// What the page shows is all in the URL's fragment, so a link restores it.

export const views = { overview: 'Overview', queues: 'Queues', line: 'Line', nodes: 'Nodes', timeline: 'Timeline', usage: 'Usage' };

const fragment = () => new URLSearchParams(location.hash.slice(1));

export const get = (name) => fragment().get(name) ?? '';

/** Returns the parameter if it is a key of choices, and else the first key. */
export const chosen = (name, choices) => (Object.hasOwn(choices, get(name)) ? get(name) : Object.keys(choices)[0]);

export const view = () => chosen('view', views);
export const isOverview = () => view() === 'overview';
export const isFiltered = () => Boolean(get('q').trim() || get('queue'));

/** Which rows to ask for: a few on the overview, and a page in a panel's own view. */
export function rows(few, many) {
  if (isOverview()) return { limit: few };
  return { limit: many, offset: /^\d{1,9}$/.test(get('from')) ? get('from') : 0 };
}

const keepsPage = new Set(['from', 'gang', 'node', 'theme']);

/** The link to this page with some parameters changed. An empty value removes one. */
export function link(changes) {
  const parameters = fragment();
  if (Object.keys(changes).some((name) => !keepsPage.has(name))) parameters.delete('from');
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  return `#${parameters.toString().replaceAll('%2F', '/')}`;
}

export const go = (changes) => location.assign(link(changes));

/** Like go, but leaves no step in the browser's history. */
export const replace = (changes) => location.replace(link(changes));
