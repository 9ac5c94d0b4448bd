// The nodes by group: its figures in words, and a map.
import { h } from './dom.js';
import { count, number } from './format.js';
import { showMaps } from './map.js';
import { empty, foot, legend, pager } from './parts.js';
import { get, isFiltered, isOverview, rows } from './state.js';

export const nodes = {
  id: 'nodes',
  parameters: () => ({ by: get('by'), q: get('q'), queue: get('queue'), ...rows(4, 24) }),

  render(data) {
    if (data.totals.nodes === 0) return empty('The cluster has no nodes.');
    return [
      data.items.map(group),
      foot(legend({ used: 'used, in its queue’s colour', reserved: 'reserved', stranded: 'stranded', free: 'free' }),
        isFiltered() && `${number(data.matching)} of ${count(data.totals.nodes, 'node')} match`,
        pager(data, 'nodes')),
    ];
  },

  drawn: (data, body) => showMaps(body, data.items, isOverview() ? 24 : 52),
};

function group({ name, totals, largest }) {
  const title = name || (get('by') ? 'Without the label' : 'In no pool');
  const figures = [`${number(totals.used)} of ${count(totals.capacity, totals.unit)} used`,
    ...['reserved', 'stranded', 'free'].filter((kind) => totals[kind] > 0).map((kind) => `${number(totals[kind])} ${kind}`)];
  return h('div.group', null,
    h('header', null, h('h3', null, title), h('span.muted.small', null, figures.join(' · ')), largest && h('span.fits.small', null, largest)),
    h('canvas', { tabindex: 0, role: 'application', 'aria-label': `${title}: ${count(totals.nodes, 'node')}. Arrow keys choose one, and Enter opens it.` }));
}
