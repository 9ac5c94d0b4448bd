// The drawer's panel for one node.
import { h } from './dom.js';
import { age, amount, amounts, count, until } from './format.js';
import { bar, empty, facts, gangLink, notice, queueLink, table } from './parts.js';
import { get } from './state.js';

export const node = {
  id: 'node',
  parameters: () => ({ node: get('node') }),
  render({ node: found, resources }) {
    if (!found) return empty('There is no node of this name.');
    return [
      found.closed && notice('error', `${found.closed}.`, 'It takes no ordinary pod, so what is left of it is stranded.'),
      found.strandedBy && notice('stale', 'Stranded.', `Too little ${found.strandedBy} is left for its idle accelerators.`),
      facts({ Pool: found.pool }),
      table(['Resource', '', '#Used', '#Reserved', '#Free', '#Stranded'], resources.map(resource)),
      found.occupants ? table(['Gang', 'Queue', 'Has', 'Time'], found.occupants.map(occupant)) : empty('Nothing runs on it.'),
    ];
  },
};

function resource({ name, capacity, used, reserved, free, stranded }) {
  return h('tr', { style: '--color: var(--accent)' },
    h('th', { scope: 'row' }, name),
    h('td', { style: 'width: 25%' }, bar(Math.max(capacity, used + reserved), { used, reserved, stranded })),
    [used, reserved, free, stranded].map((n) => h('td.number', null, amount(n, name))));
}

function occupant({ namespace, gang, queue, hold, pods, leaving, requests, since, until: end }) {
  const unnamed = queue ? 'in another namespace' : 'other schedulers’ pods';
  return h('tr', null,
    h('td', null, gang ? gangLink(namespace, gang) : h('span.muted', null, unnamed)),
    h('td', null, queue && queueLink(queue)),
    h('td', null, hold && 'room for ', count(pods, 'pod'), hold && ` (${hold})`, leaving > 0 && `, ${leaving} leaving`, h('div.small.muted', null, amounts(requests))),
    h('td', null, since && `for ${age(since)}`, end && h('div.small.muted', null, `${hold ? 'starts' : 'ends'} ${until(end)}`)));
}
