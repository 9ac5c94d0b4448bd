// Draws nodes on a canvas: a square for each accelerator where there is room, and else a cell that fills from below.
import { colorOf, resolver } from './colors.js';

const mostSquares = 16;

export function paint(canvas, { cells, grid, cursor }) {
  const height = Math.ceil(cells.length / grid.columns) * grid.height;
  canvas.width = Math.round(grid.room * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext('2d');
  const color = resolver(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${0.8 * grid.rem}px ${getComputedStyle(canvas).fontFamily}`;
  const isRoomy = grid.width >= 2 * grid.rem;
  const gap = isRoomy ? Math.round(grid.width / 10) : Math.max(Math.round(grid.width / 8), 1);

  cells.forEach((cell, i) => {
    const column = i % grid.columns;
    const x = Math.round(column * grid.width);
    const box = { x, y: Math.floor(i / grid.columns) * grid.height, width: Math.round((column + 1) * grid.width) - x - gap, height: grid.height - gap };
    pen.globalAlpha = cell.dim ? 0.15 : 1;
    const inner = grid.hasNames ? drawName(pen, color, box, cell.name, grid.rem) : box;
    const parts = partsOf(cell);
    const isCountable = !cell.cpu && cell.capacity > 0 && cell.capacity <= mostSquares && parts.every(([, n]) => Number.isInteger(n));
    (isRoomy && isCountable ? drawSquares : drawLevels)(pen, color, inner, parts, cell.capacity);
    if (i === cursor) {
      pen.globalAlpha = 1;
      pen.lineWidth = 2;
      pen.strokeStyle = color('--text');
      pen.strokeRect(inner.x, inner.y, inner.width, inner.height);
    }
  });
}

/** Pairs of a colour's variable and an amount. */
function partsOf(cell) {
  const used = Object.entries(cell.used ?? {}).map(([queue, n]) => [colorOf(queue), n]);
  return [...used, ['--reserved', cell.reserved ?? 0], ['--stranded', cell.stranded ?? 0]];
}

/** Keeps the end of a long name, where nodes differ. Returns what is left of the box. */
function drawName(pen, color, box, name, rem) {
  let text = name;
  for (let from = 1; pen.measureText(text).width > box.width; from++) text = `…${name.slice(from)}`;
  pen.fillStyle = color('--muted');
  pen.fillText(text, box.x, box.y + 0.85 * rem);
  const taken = Math.round(1.2 * rem);
  return { ...box, y: box.y + taken, height: box.height - taken };
}

function drawSquares(pen, color, box, parts, capacity) {
  const kinds = parts.flatMap(([kind, n]) => Array(Math.min(n, capacity)).fill(kind));
  const rows = capacity > 2 ? 2 : 1;
  const columns = Math.ceil(capacity / rows);
  const gap = box.width > 50 ? 2 : 1;
  const width = (box.width + gap) / columns - gap;
  const height = (box.height + gap) / rows - gap;
  for (let i = 0; i < capacity; i++) {
    const kind = kinds[i] ?? '--free';
    const x = box.x + (i % columns) * (width + gap);
    const y = box.y + Math.floor(i / columns) * (height + gap);
    pen.fillStyle = pen.strokeStyle = color(kind);
    pen.lineWidth = 1.5;
    pen.beginPath();
    // Shape tells these two apart where colour cannot.
    if (kind === '--reserved') {
      pen.roundRect(x + 0.75, y + 0.75, width - 1.5, height - 1.5, 2);
      pen.stroke();
    } else if (kind === '--stranded') {
      for (const [from, to] of [[0, 0.45], [0, 1], [0.55, 1]]) {
        pen.moveTo(x + from * width, y + to * height);
        pen.lineTo(x + to * width, y + from * height);
      }
      pen.stroke();
    } else {
      pen.roundRect(x, y, width, height, 2);
      pen.fill();
    }
  }
}

function drawLevels(pen, color, box, parts, capacity) {
  pen.fillStyle = color('--free');
  pen.fillRect(box.x, box.y, box.width, box.height);
  const whole = Math.max(capacity, parts.reduce((sum, [, n]) => sum + n, 0));
  let level = box.y + box.height;
  for (const [kind, n] of parts.filter(([, amount]) => amount > 0)) {
    const height = (box.height * n) / whole;
    level -= height;
    pen.fillStyle = color(kind);
    pen.fillRect(box.x, level, box.width, height);
  }
}
