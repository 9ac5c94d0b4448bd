// What is around the panels: views, search, theme, and whether the page is live.
import { byId, h, patch } from './dom.js';
import { notice } from './parts.js';
import { get, go, link, replace, view, views } from './state.js';

const typingPause = 150;

export function listenToFrame() {
  const search = byId('search');
  let timer;
  let searched = '';
  search.addEventListener('input', () => {
    clearTimeout(timer);
    timer = setTimeout(() => replace({ q: (searched = search.value) }), typingPause);
  });
  const fill = () => {
    // The address lags behind what is being typed, so only a search that came from elsewhere is copied.
    if (get('q') !== searched) search.value = searched = get('q');
    byId('by').value = get('by');
  };
  addEventListener('hashchange', fill);
  fill();
  addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target.matches('input')) return;
    event.preventDefault();
    search.select();
    search.focus();
  });
  byId('by').addEventListener('change', (event) => go({ by: event.target.value.trim() }));
  byId('resource').addEventListener('change', (event) => go({ resource: event.target.value }));
  byId('theme').addEventListener('click', () => {
    const isDark = get('theme') ? get('theme') === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    replace({ theme: isDark ? 'light' : 'dark' });
  });
}

export function drawFrame(session, answers) {
  document.title = [views[view()], session.context, 'Muster'].filter(Boolean).join(' · ');
  patch(byId('context'), [session.context, session.namespace && `namespace ${session.namespace}`].filter(Boolean).join(' · '));
  patch(byId('views'), Object.entries(views).map(([name, label]) =>
    h('a', { href: link({ view: name !== 'overview' && name }), 'aria-current': name === view() && 'page' }, label)));

  const [tone, text] = liveness(answers);
  byId('liveness').className = tone;
  patch(byId('liveness'), text);
  patch(byId('banner'),
    answers.some((answer) => answer.cause === 'locked') && notice('error', 'Open the link that kubectl muster dashboard printed.',
      'It has a token, which is new at each start and keeps this machine’s other users out. This tab then goes on by itself.'),
    get('queue') && h('div.chips', null,
      h('a.chip', { href: link({ queue: '' }), 'aria-current': 'true', title: 'Show all queues' }, `Only queue ${get('queue')} and those below it  ✕`)));
}

function liveness(answers) {
  const some = (...states) => answers.some((answer) => states.includes(answer.cause ?? answer.state));
  if (some('locked')) return ['bad', 'Locked'];
  if (some('offline')) return ['bad', 'Disconnected'];
  if (some('stale', 'error') || answers.some((answer) => answer.data?.outage)) return some('ok') ? ['warn', 'Partly live'] : ['bad', 'Not live'];
  if (some('ok')) return ['good', 'Live'];
  return some('loading') ? ['muted', 'Loading'] : ['warn', 'No access'];
}
