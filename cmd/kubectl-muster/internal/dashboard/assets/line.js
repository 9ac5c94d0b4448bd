// The gangs, with the head of each queue first.
import { h } from './dom.js';
import { age, count, moment, number, until, words } from './format.js';
import { choice, empty, foot, gangLink, pager, queueLink, table } from './parts.js';
import { chosen, get, isFiltered, isOverview, link, rows } from './state.js';

const phases = { waiting: 'Waiting', running: 'Running' };
// Waiting does not end these: somebody has to act.
const stuck = new Set(['InvalidSpec', 'QueueNotFound', 'QueueNotAllowed', 'ExceedsQueueLimit', 'QueueSuspended']);

export const toneOf = (reason) => (stuck.has(reason) ? 'bad' : '');

export const line = {
  id: 'line',
  parameters: () => ({ q: get('q'), queue: get('queue'), phase: chosen('phase', phases), reason: get('reason'), ...rows(6, 50) }),

  controls: (data) => choice('Phase', 'phase', data ? { waiting: `Waiting ${number(data.waiting)}`, running: `Running ${number(data.running)}` } : phases),

  render(data) {
    const isWaiting = chosen('phase', phases) === 'waiting';
    return [
      (!isOverview() || get('reason')) && reasons(data.reasons),
      data.total === 0 ? nobody(data, isWaiting) : [
        table(['Queue', 'Gang', isWaiting ? 'Why it waits' : 'State', '#Age', isWaiting ? '#Starts' : '#Bound'], data.items.map((gang) => row(gang, isWaiting))),
        foot(data.items.some((gang) => gang.estimateLearned) && '≈ rests on learned run times', pager(data, 'line')),
      ],
    ];
  },
};

function reasons(counts) {
  const selected = get('reason');
  return h('div.chips', null, Object.entries(selected ? { [selected]: 0, ...counts } : counts).map(([reason, n]) =>
    h('a.chip', { href: link({ reason: reason !== selected && reason }), 'aria-current': reason === selected && 'true' }, `${words(reason)} ${number(n)}`)));
}

function nobody(data, isWaiting) {
  if (!isFiltered() && !get('reason')) return empty(isWaiting ? 'No gang is waiting.' : 'No gang is running.');
  const [others, phase] = isWaiting ? [data.running, 'running'] : [data.waiting, 'waiting'];
  const gang = get('q').trim();
  return empty(`No ${isWaiting ? 'waiting' : 'running'} gang matches. `,
    others > 0 ? h('a', { href: link({ phase, reason: '' }) }, `Show ${count(others, `${phase} gang`)}.`)
      : /^[^/\s]+\/[^/\s]+$/.test(gang) ? h('a', { href: link({ gang }) }, `Look for ${gang} in the history.`)
        : 'For a gang that has ended, search for NAMESPACE/GANG.');
}

function row(gang, isWaiting) {
  const size = [count(gang.minMember, 'pod'), gang.asks];
  return h('tr', null,
    h('td', null, h('div.clip', null, queueLink(gang.queue)), gang.position > 0 && h('div.small.muted', null, `position ${number(gang.position)}`)),
    h('th', { scope: 'row' },
      h('div.clip', null, gangLink(gang.namespace, gang.name)),
      h('div.clip.small.muted', null, [gang.user || gang.namespace, ...size].filter(Boolean).join(' · '))),
    h('td', null,
      h(`div.clip.${toneOf(gang.reason)}`, null, isWaiting ? words(gang.reason ?? gang.phase) : gang.phase),
      h('div.message.clip.small.muted', { title: gang.message }, gang.message)),
    h('td.number', null, age(gang.created)),
    h('td.number', null, isWaiting ? estimate(gang) : `${gang.bound} of ${gang.members}`));
}

export function estimate({ estimatedStart, estimateLearned }) {
  if (!estimatedStart) return h('span.muted', null, 'no estimate');
  return h('span.good', { title: moment(estimatedStart) }, estimateLearned && '≈ ', until(estimatedStart));
}
