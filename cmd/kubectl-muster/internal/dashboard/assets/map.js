// The maps' layout, and choosing a node on them with the pointer or the keyboard.
import { byId } from './dom.js';
import { count, number } from './format.js';
import { paint } from './paint.js';
import { go } from './state.js';

/** For each canvas: its cells, its grid, and the index of the cell that is pointed at, or -1. */
const maps = new WeakMap();

/** Draws a group on each canvas, with the largest cells at which all fit into a height, in rem. */
export function showMaps(body, groups, height) {
  const canvases = body.querySelectorAll('canvas');
  if (canvases.length === 0 || body.clientWidth === 0) return;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const grid = fit(groups.map((group) => group.cells.length), body.clientWidth, height * rem, rem);
  canvases.forEach((canvas, i) => {
    if (!maps.has(canvas)) listen(canvas);
    const { cells } = groups[i];
    maps.set(canvas, { cells, grid, cursor: Math.min(maps.get(canvas)?.cursor ?? -1, cells.length - 1) });
    paint(canvas, maps.get(canvas));
  });
}

function fit(sizes, room, tallest, rem) {
  for (let columns = Math.ceil(room / (8 * rem)); ; columns++) {
    const width = room / columns;
    const hasNames = width >= 4.6 * rem;
    const height = hasNames ? Math.round(width / 2 + 1.1 * rem) : Math.round(width >= 2 * rem ? width * 0.58 : width);
    const needed = sizes.reduce((sum, size) => sum + Math.ceil(size / columns) * height, 0);
    if (needed <= tallest || width <= 5) return { room, columns, width, height, hasNames, rem };
  }
}

function listen(canvas) {
  const under = ({ offsetX, offsetY }) => {
    const { grid, cells } = maps.get(canvas);
    const index = Math.floor(offsetY / grid.height) * grid.columns + Math.floor(offsetX / grid.width);
    return cells[index] ? index : -1;
  };
  const open = (index) => {
    if (index >= 0) go({ node: maps.get(canvas).cells[index].name });
  };
  canvas.addEventListener('pointermove', (event) => point(canvas, under(event)));
  canvas.addEventListener('click', (event) => open(under(event)));
  canvas.addEventListener('pointerleave', () => point(canvas, -1));
  canvas.addEventListener('blur', () => point(canvas, -1));
  canvas.addEventListener('focus', () => point(canvas, Math.max(maps.get(canvas).cursor, 0)));
  canvas.addEventListener('keydown', (event) => {
    const { grid, cells, cursor } = maps.get(canvas);
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.columns, ArrowDown: grid.columns, Home: -Infinity, End: Infinity }[event.key];
    if (event.key === 'Enter') open(cursor);
    else if (move) point(canvas, Math.min(Math.max(cursor + move, 0), cells.length - 1));
    else return;
    event.preventDefault();
  });
}

function point(canvas, index) {
  const map = maps.get(canvas);
  if (index === map.cursor) return;
  map.cursor = index;
  paint(canvas, map);
  const tooltip = byId('tooltip');
  tooltip.hidden = index < 0;
  if (index < 0) return;
  tooltip.textContent = describe(map.cells[index]);
  const { left, top } = canvas.getBoundingClientRect();
  const { columns, width, height } = map.grid;
  const y = top + Math.floor(index / columns) * height;
  const fitsBelow = y + height + tooltip.offsetHeight + 8 < innerHeight;
  tooltip.style.left = `${Math.min(left + (index % columns) * width, innerWidth - tooltip.offsetWidth - 24)}px`;
  tooltip.style.top = `${fitsBelow ? y + height + 4 : y - tooltip.offsetHeight - 4}px`;
}

function describe(cell) {
  return [
    `${cell.name}, ${count(cell.capacity, cell.cpu ? 'CPU' : 'GPU')}${cell.closed ? `, ${cell.closed}` : ''}`,
    ...Object.entries(cell.used ?? {}).map(([queue, n]) => `${number(n)} used by ${queue || 'other schedulers'}`),
    ...['reserved', 'stranded', 'free'].filter((kind) => cell[kind] > 0).map((kind) => `${number(cell[kind])} ${kind}`),
  ].join('\n');
}
