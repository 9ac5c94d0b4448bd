// GPU-hours, waits and evictions from the record.
import { tint } from './colors.js';
import { h } from './dom.js';
import { duration, moment, number } from './format.js';
import { bar, choice, empty, foot, notice, pager, queueLink, table } from './parts.js';
import { chosen, get, isOverview, rows } from './state.js';

const keys = { queue: 'Queue', user: 'User', pool: 'Pool' };
const periods = { '7d': '7 days', '1d': 'Today', '30d': '30 days', '90d': '90 days' };

const search = () => !isOverview() && get('q');

export const usage = {
  id: 'usage',
  parameters: () => ({ per: chosen('per', keys), days: parseInt(chosen('period', periods), 10), q: search(), queue: get('queue'), ...rows(6, 50) }),
  controls: () => [choice('Add up by', 'per', keys), choice('Period', 'period', periods)],

  render: (data) => [
    problems(data.coverage),
    data.total === 0 ? empty(search() || get('queue') ? 'Nothing matches.' : 'Nothing was used in this period.')
      : table([keys[data.by], '', '#GPU-hours', '#CPU-hours', '#Starts', '#Mean wait', '#Longest wait', '#Evictions'], data.items.map((total) => row(total, data))),
    foot(`From ${moment(data.coverage.since)}. Days begin at midnight UTC.`, get('queue') && data.by !== 'queue' && ' This covers all queues.', pager(data, 'usage')),
  ],
};

export const problems = (coverage) => (coverage.problems ?? []).map((problem) => notice('stale', 'The record has a problem.', problem));

function row(total, { by, most }) {
  const wait = (seconds) => (total.starts > 0 ? duration(1000 * seconds) : '–');
  const cells = [number(total.acceleratorHours), number(total.cpuHours), number(total.starts), wait(total.meanWaitSeconds), wait(total.longestWaitSeconds), number(total.evictions)];
  return h('tr', { style: by === 'queue' ? tint(total.name) : '--color: var(--accent)' },
    h('th.clip', { scope: 'row' }, h('span.name', null, by === 'queue' ? queueLink(total.name) : total.name || '(none)')),
    h('td.share', null, bar(most, { used: total.acceleratorHours })),
    cells.map((text) => h('td.number', null, text)));
}
