// The overview's headline figures. Filters do not change them.
import { h } from './dom.js';
import { age, count, number, until } from './format.js';
import { link } from './state.js';

const absent = { loading: 'loading…', forbidden: 'you may not see this', error: 'not available' };

/** figures(totals) returns the value, a line below it, and optionally a class for the value. */
function tile(label, target, answer, figures) {
  const [value, detail, tone = ''] = answer.data ? figures(answer.data.totals) : ['–', absent[answer.state]];
  const isStale = answer.state === 'stale';
  return h(isStale ? 'a.tile.stale' : 'a.tile', { href: link(target) },
    h('span', null, label), h(`b.${tone}`, null, value), h('span', null, isStale ? `${age(answer.asOf)} ago` : detail));
}

export function tiles(nodes, line) {
  const unit = nodes.data?.totals.unit ?? 'GPU';
  return [
    tile(`${unit}s in use`, { view: 'nodes' }, nodes, (t) =>
      [t.capacity > 0 ? `${Math.floor((100 * t.used) / t.capacity)}%` : '–', `${number(t.used)} of ${number(t.capacity)} on ${count(t.nodes, 'node')}`]),
    tile(`${unit}s free`, { view: 'nodes' }, nodes, (t) => [number(t.free), `and ${number(t.reserved)} reserved`]),
    tile(`${unit}s stranded`, { view: 'nodes' }, nodes, (t) => [number(t.stranded), t.closed > 0 ? `${count(t.closed, 'node')} closed` : 'idle, but of no use to a pod', t.stranded > 0 ? 'bad' : '']),
    tile('Gangs running', { view: 'line', phase: 'running' }, line, (t) => [number(t.running), `with ${count(t.pods, 'pod')}`]),
    tile('Gangs waiting', { view: 'line', phase: '' }, line, (t) =>
      [number(t.waiting), t.waiting > 0 ? `the oldest is ${age(t.oldest)} old` : 'the line is empty', t.waiting > 0 ? 'warn' : '']),
    tile('Next expected start', { view: 'timeline' }, line, (t) => (t.nextStart ? [until(t.nextStart), t.next] : ['–', 'no gang has an estimate'])),
  ];
}
