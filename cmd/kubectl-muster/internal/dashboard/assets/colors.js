// A queue has one colour in every panel.

const paletteSize = 8;
let order = new Map();

/** Gives neighbours in the tree different colours. Reports whether that changed any. */
export function assignColors(queues) {
  const changed = queues.length !== order.size || queues.some((name, i) => order.get(name) !== i);
  order = new Map(queues.map((name, i) => [name, i]));
  return changed;
}

/** The name of a CSS variable. Parents and queues that the user cannot list are grey. */
export const colorOf = (queue) => (order.has(queue) ? `--queue-${order.get(queue) % paletteSize}` : '--other');

export const tint = (queue) => `--color: var(${colorOf(queue)});`;

/** Returns a function from a variable's name to its colour in the present theme, for a canvas. */
export function resolver(element) {
  const known = new Map();
  return (variable) => {
    if (!known.has(variable)) {
      element.style.color = `var(${variable})`;
      known.set(variable, getComputedStyle(element).color);
    }
    return known.get(variable);
  };
}
