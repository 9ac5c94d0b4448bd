// The pieces that several panels share.
import { tint } from './colors.js';
import { h } from './dom.js';
import { number, percent } from './format.js';
import { chosen, isOverview, link } from './state.js';

export const empty = (...text) => h('p.empty', null, text);
export const notice = (kind, title, ...text) => h(`p.notice.${kind}`, null, h('b', null, title), ' ', text);
export const swatch = (kind, style) => h(`i.swatch.${kind}`, { style });
export const foot = (...children) => h('div.foot', null, children);

export const legend = (kinds) => h('div.legend', null, Object.entries(kinds).map(([kind, label]) => h('span', null, swatch(kind), label)));

export const queueLink = (queue) => h('a', { href: link({ queue, gang: '', node: '' }), title: `Show only ${queue}` }, swatch('used', tint(queue)), queue);

export function gangLink(namespace, name) {
  const gang = `${namespace}/${name}`;
  return h('a.name', { href: link({ gang, node: '' }), title: gang }, name);
}

/** Parts are amounts by class, laid end to end. Marks are lines at an amount. */
export function bar(scale, parts, marks = {}) {
  return h('div.bar', { 'aria-hidden': 'true' },
    Object.entries(parts).map(([kind, n]) => n > 0 && h(`i.${kind}`, { style: `width: ${percent(n, scale)}` })),
    Object.entries(marks).map(([kind, n]) => n !== undefined && h(`i.${kind}`, { style: `left: ${percent(n, scale)}` })));
}

/** Links that set one parameter. The first choice is the default. */
export function choice(label, name, choices) {
  return h('div.choice', { role: 'group', 'aria-label': label }, Object.entries(choices).map(([value, text], i) =>
    h('a', { href: link({ [name]: i > 0 && value }), 'aria-current': value === chosen(name, choices) && 'true' }, text)));
}

/** A heading that starts with '#' is that of a column of numbers. */
export function table(headings, rows) {
  const cells = headings.map((text) => h(text.startsWith('#') ? 'th.number' : 'th', { scope: 'col' }, text.replace(/^#/, '')));
  return h('div.scroll', null, h('table', null, h('thead', null, h('tr', null, cells)), h('tbody', null, rows)));
}

export function facts(pairs) {
  return h('dl.facts', null, Object.entries(pairs).map(([term, value]) => (value ? [h('dt', null, term), h('dd', null, value)] : null)));
}

/** On the overview it leads to the panel's own view, which has the pages. */
export function pager({ offset, limit, total }, view, all = total) {
  if (total <= limit) return null;
  if (isOverview()) return h('div.pager', null, h('a', { href: link({ view }) }, `Show all ${number(all)}`));
  const step = (text, from, possible) => h(possible ? 'a' : 'span', { href: possible && link({ from }) }, text);
  return h('nav.pager', { 'aria-label': 'Pages' },
    `${number(offset + 1)}–${number(Math.min(offset + limit, total))} of ${number(total)}`,
    step('Previous', Math.max(offset - limit, 0), offset > 0),
    step('Next', offset + limit, offset + limit < total));
}
