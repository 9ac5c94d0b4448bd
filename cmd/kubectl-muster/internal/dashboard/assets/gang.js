// The drawer's panels for one gang: how it stands, where it is, and what it went through.
import { h } from './dom.js';
import { age, amounts, count, moment, number, words } from './format.js';
import { estimate, toneOf } from './line.js';
import { empty, facts, foot, gangLink, notice, queueLink } from './parts.js';
import { get, link } from './state.js';
import { problems } from './usage.js';

const parameters = () => ({ gang: get('gang') });

export const gang = {
  id: 'gang',
  parameters,
  render({ gang: found }) {
    if (!found) return empty('No gang of this name runs or waits now.');
    const { status, metadata } = found;
    const { shortfall, awaiting } = status;
    return [
      status.reason && notice(toneOf(status.reason) ? 'error' : 'stale', `${words(status.reason)}:`, status.message),
      facts({
        Phase: status.phase,
        Queue: [queueLink(status.queue), status.position > 0 && `, position ${number(status.position)}`],
        Starts: status.phase === 'Pending' && [estimate(status), status.estimateLearned && ', by learned run times'],
        User: status.user || metadata.namespace,
        Priority: String(status.priority),
        Age: age(metadata.creationTimestamp),
        Members: `${status.bound} of ${count(status.members, 'pod')} bound; the minimum is ${status.minMember}`,
        'Asks for': amounts(status.requests),
        'Short of': shortfall?.resources && [amounts(shortfall.resources), shortfall.queue && ` in queue ${shortfall.queue}`, shortfall.pool && ` in pool ${shortfall.pool}`],
        'Ruled out': shortfall?.constraints?.map((c) => h('div', null, `${count(c.nodes, 'node')}: ${c.message}`)),
        Awaits: awaiting && [`the exit of ${count(awaiting.count, 'pod')}`, awaiting.pods && `, such as ${awaiting.pods.join(', ')}`],
        'For advice': status.reason && h('code', null, `kubectl muster why gang/${metadata.name} -n ${metadata.namespace}`),
      }),
    ];
  },
};

export const places = {
  id: 'places',
  parameters,
  render({ items, total }) {
    if (total === 0) return empty('It has no pod and no reserved room on any node.');
    return h('div.chips', null,
      items.map(({ node, pods, hold }) => h('a.chip', { href: link({ node, gang: '' }) }, `${node} · ${hold ? 'room for ' : ''}${count(pods, 'pod')}`)),
      total > items.length && h('span.muted', null, `and ${number(total - items.length)} more`));
  },
};

const tones = { Started: 'good', Restored: 'good', Waiting: 'warn', Lost: 'bad', Evicted: 'bad', RepairTimeout: 'bad' };

export const history = {
  id: 'history',
  parameters,
  render({ items, coverage }) {
    const [record] = items ?? [];
    return [
      problems(coverage),
      record ? h('ol.entries', null, record.entries.map(entry)) : empty('The record has no gang of this name.'),
      foot(record?.omitted > 0 && `${number(record.omitted)} from the middle were dropped. `, `The record goes back to ${moment(coverage.since)}.`),
    ];
  },
};

function entry({ time, type, reason, message, by }) {
  return h(`li.${tones[type] ?? 'muted'}`, null,
    h('b', null, words(type === 'Waiting' && reason ? reason : type)), ' ', h('time.muted.small', { datetime: time }, moment(time)),
    h('p', null, message),
    by?.gang && h('p', null, 'For ', gangLink(by.namespace, by.gang)));
}
