// Running gangs up to their expected end, and waiting ones up to their estimated start.
import { tint } from './colors.js';
import { h } from './dom.js';
import { count, duration, moment, number, until } from './format.js';
import { choice, empty, foot, gangLink, pager } from './parts.js';
import { chosen, get, isFiltered, rows } from './state.js';

const minute = 60_000;
const hour = 60 * minute;
const spans = { fit: 'Fit', '1h': '1h', '8h': '8h', '2d': '2d' };
const lengths = { '1h': hour, '8h': 8 * hour, '2d': 48 * hour };
const steps = [1, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 10_080].map((minutes) => minutes * minute);
// Room for the label after the last bar.
const margin = 1.45;

export const timeline = {
  id: 'timeline',
  parameters: () => ({ q: get('q'), queue: get('queue'), ...rows(6, 20) }),
  controls: () => choice('How far ahead', 'span', spans),

  render({ running, expected, unestimated }) {
    if (running.total + expected.total + unestimated === 0) return empty(isFiltered() ? 'No gang matches.' : 'No gang runs or waits.');
    const scale = scaleFor(running.items, expected.items);
    const at = (offset) => `left: ${scale.place(offset)}%`;
    return [
      h('div.lanes', null,
        h('div.lane', null, h('span'), h('div.axis', null, scale.ticks.map((t) => h('span', { style: at(t) }, t ? `${t > 0 ? '+' : '−'}${duration(Math.abs(t))}` : 'now')))),
        h('div.rules', null, scale.ticks.map((t) => h(t ? 'i' : 'i.now', { style: at(t) }))),
        h('h3', null, `Running · ${number(running.total)}`),
        running.items.map((gang) => lane(gang, runningBar(gang, scale))),
        h('h3', null, `Expected · ${number(expected.total)}`),
        expected.items.map((gang) => lane(gang, expectedBar(gang, scale)))),
      foot(unestimated > 0 && `${count(unestimated, 'waiting gang')} with no estimate`,
        pager(running.total > expected.total ? running : expected, 'timeline', running.total + expected.total)),
    ];
  },
};

const fromNow = (time) => Date.parse(time) - Date.now();

/** Offsets are from now. place gives one as a percentage of the width, and ticks are the round ones. */
function scaleFor(running, expected) {
  const ends = [...running.map((gang) => gang.until), ...expected.map((gang) => gang.since)].filter(Boolean).map(fromNow);
  const longest = Math.max(0, ...running.filter((gang) => gang.since).map((gang) => -fromNow(gang.since)));
  const ahead = lengths[chosen('span', spans)] ?? Math.max(10 * minute, ends.length > 0 ? margin * Math.max(...ends) : longest);
  const behind = Math.min(Math.max(longest, ahead / 10), ahead / 2);
  const step = steps.find((s) => (ahead + behind) / s <= 6) ?? (ahead + behind) / 6;
  const ticks = [];
  for (let i = -Math.floor(behind / step); i * step < 0.95 * ahead; i++) ticks.push(i * step);
  return { ticks, place: (offset) => Math.min(Math.max((100 * (offset + behind)) / (ahead + behind), 0), 100) };
}

const piece = (kind, from, to) => h(`i.${kind}`, { style: `left: ${from}%; width: ${to - from}%` });
const label = (at, text) => (at > 80 ? h('span.inside', { style: 'right: 0' }, text) : h('span', { style: `left: ${at}%` }, text));

function runningBar(gang, { place }) {
  const now = place(0);
  const past = piece('used', gang.since ? place(fromNow(gang.since)) : now, now);
  if (!gang.until) return [past, piece('open', now, 100), label(100, 'no known end')];
  const left = fromNow(gang.until);
  const end = place(Math.max(left, 0));
  return [past, piece('ahead', now, end), label(end, left < 0 ? `${duration(-left)} overdue` : `ends ${until(gang.until)}`)];
}

function expectedBar(gang, { place }) {
  const start = place(Math.max(fromNow(gang.since), 0));
  return [piece('wait', place(0), start), piece('start', start, start + 6), label(start + 4, `starts ${gang.learned ? '≈ ' : ''}${until(gang.since)}`)];
}

function lane(gang, bar) {
  const title = [`queue ${gang.queue}`, gang.asks, gang.since && `from ${moment(gang.since)}`, gang.until && `to ${moment(gang.until)}`];
  return h('div.lane', { style: tint(gang.queue) },
    h('div.clip', null, gangLink(gang.namespace, gang.name)),
    h('div.track', { title: title.filter(Boolean).join(', ') }, bar));
}
