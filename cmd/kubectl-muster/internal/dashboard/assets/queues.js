// The tree of queues, with a column for each pool.
import { tint } from './colors.js';
import { byId, h, patch } from './dom.js';
import { amount, count, number } from './format.js';
import { bar, empty, foot, legend, notice, pager, queueLink, swatch, table } from './parts.js';
import { get, rows, view } from './state.js';

export const queues = {
  id: 'queues',
  parameters: () => ({ resource: get('resource'), queue: get('queue'), q: view() === 'queues' && get('q'), ...rows(8, 40) }),

  render(data) {
    if (data.total === 0) return empty(data.leaves.length > 0 ? 'No queue matches.' : 'This namespace has no queue of its own, and no gang in one that it may use.');
    const pools = ['', ...data.pools];
    const scales = pools.map((pool) => Math.max(...data.items.map((queue) => extent(queue.quotas[pool]))));
    const headings = pools.map((pool) => pool || (data.pools.length > 0 ? 'All pools' : 'In use'));
    return [
      data.outage && notice('stale', 'Current only while the scheduler runs:', data.outage),
      table(['Queue', ...headings, '#Running', '#Waiting'], data.items.map((queue) =>
        h('tr', { style: `${tint(queue.name)} --depth: ${queue.depth}` },
          h('th.clip', { scope: 'row' }, h('span.name', null, queueLink(queue.name)), queue.state && h('div.state.small.warn', null, queue.state)),
          pools.map((pool, i) => h('td.quota', null, quota(queue.quotas[pool], scales[i], data.resource))),
          h('td.number', null, number(queue.running)),
          h(queue.waiting > 0 ? 'td.number.warn' : 'td.number', null, number(queue.waiting))))),
      foot(
        legend({ used: 'used', borrowed: 'borrowed', reserved: 'reserved', guarantee: 'guarantee', limit: 'limit' }),
        data.morePools > 0 && `${count(data.morePools, 'more pool')} in kubectl muster queues`,
        pager(data, 'queues')),
    ];
  },

  drawn(data) {
    const select = byId('resource');
    patch(select, data.resources.map((name) => h('option', null, name)));
    if (select.value !== data.resource) select.value = data.resource;
    select.hidden = data.resources.length === 0;
  },
};

const extent = (q) => (q ? Math.max(q.used + q.reserved, q.guaranteed, q.limit ?? 0) : 0);

function quota(q, scale, resource) {
  if (!q) return h('span.muted', null, '–');
  const n = (value) => amount(value, resource);
  if (q.limit === 0 && extent(q) === 0) return h('span.muted.small', null, 'limit 0');
  // The overview has no room for the word, and leaves that to the legend.
  const term = (kind, value, word) => h('span', { title: word }, swatch(kind), n(value), h('span.word', null, ` ${word}`));
  return [
    h('div.figures', null,
      h('b', null, n(q.used)),
      h('span.small', null, q.borrowed > 0 && `(${n(q.borrowed)} borrowed)`),
      h('span.terms.small.muted', null,
        q.reserved > 0 && term('reserved', q.reserved, 'reserved'),
        q.guaranteed > 0 && term('guarantee', q.guaranteed, 'guaranteed'),
        q.limit !== undefined && term('limit', q.limit, 'at most'))),
    bar(scale, { used: q.used - q.borrowed, borrowed: q.borrowed, reserved: q.reserved }, { guarantee: q.guaranteed || undefined, limit: q.limit }),
  ];
}
