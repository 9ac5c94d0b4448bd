// Shows the panels that the URL asks for, and keeps them current while the tab is visible.
import { adoptToken, ask } from './api.js';
import { assignColors } from './colors.js';
import { byId, patch } from './dom.js';
import { drawFrame, listenToFrame } from './frame.js';
import { gang, history, places } from './gang.js';
import { line } from './line.js';
import { node } from './node.js';
import { nodes } from './nodes.js';
import { Panel } from './panel.js';
import { queues } from './queues.js';
import { get, go, isOverview, view } from './state.js';
import { tiles } from './tiles.js';
import { timeline } from './timeline.js';
import { usage } from './usage.js';

const make = (...definitions) => Object.fromEntries(definitions.map((d) => [d.id, new Panel(d, answered)]));
const main = make(queues, nodes, line, timeline, usage);
const details = make(gang, places, history, node);
const shown = () => Object.values({ ...main, ...details }).filter((panel) => panel.isShown);

let session = { intervalMilliseconds: 2000 };
let subject = '';
let timer;

function answered(panel) {
  if (panel === main.queues && panel.answer.data && assignColors(panel.answer.data.leaves)) drawAll();
  else drawAround();
}

function drawAround() {
  patch(byId('tiles'), tiles(main.nodes.answer, main.line.answer));
  drawFrame(session, shown().map((panel) => panel.answer));
}

function drawAll() {
  shown().forEach((panel) => panel.draw());
  drawAround();
}

function poll() {
  clearTimeout(timer);
  if (document.hidden) return;
  // Every view takes its colours from the queues.
  new Set([main.queues, ...shown()]).forEach((panel) => panel.refresh());
  // The command may have been started again, for another cluster.
  ask('session').then((answer) => {
    session = answer.data ?? session;
    drawAround();
  });
  timer = setTimeout(poll, session.intervalMilliseconds);
}

function arrangeDrawer() {
  const kind = ['gang', 'node'].find(get);
  const title = kind ? `${kind === 'node' ? 'Node ' : ''}${get(kind)}` : '';
  for (const [id, panel] of Object.entries(details)) {
    panel.element.hidden = kind !== (id === 'node' ? 'node' : 'gang');
    if (title !== subject) panel.forget();
  }
  if (title === subject) return;
  byId('drawer-title').textContent = subject = title;
  if (!kind) byId('drawer').close();
  else if (byId('drawer').open) byId('drawer-title').focus();
  else byId('drawer').showModal();
}

function navigate() {
  adoptToken();
  document.documentElement.dataset.theme = get('theme');
  document.querySelector('main').dataset.view = view();
  byId('tooltip').hidden = true;
  byId('tiles').hidden = !isOverview();
  for (const [id, panel] of Object.entries(main)) {
    panel.element.hidden = !isOverview() && view() !== id;
    if (!panel.isShown) panel.forget();
  }
  arrangeDrawer();
  drawAll();
  poll();
}

const closeDrawer = () => go({ gang: '', node: '' });
byId('close').addEventListener('click', closeDrawer);
byId('drawer').addEventListener('cancel', closeDrawer);
byId('drawer').addEventListener('click', (event) => {
  if (event.target === byId('drawer') && event.offsetX < 0) closeDrawer();
});
addEventListener('hashchange', navigate);
addEventListener('resize', drawAll);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', drawAll);
document.addEventListener('visibilitychange', poll);
listenToFrame();
navigate();
