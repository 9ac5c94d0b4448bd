// Numbers and times in words.

const decimal = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const fine = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

/** A little never reads as 0. */
export const number = (n) => (Math.abs(n) < 1 ? fine : decimal).format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;

const inBytes = /^(memory|ephemeral-storage|hugepages-.*)$/;

export function amount(n, resource) {
  if (!inBytes.test(resource) || n < 1024) return number(n);
  const power = Math.min(Math.floor(Math.log2(n) / 10), 6);
  return `${number(n / 1024 ** power)}${'KMGTPE'[power - 1]}i`;
}

export const amounts = (list) => Object.entries(list ?? {}).map(([name, quantity]) => `${quantity} ${name}`).join(', ');

export function duration(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${seconds}s`;
  if (hours < 1) return `${minutes}m`;
  if (hours < 48) return `${hours}h${minutes % 60 ? ` ${minutes % 60}m` : ''}`;
  return `${Math.floor(hours / 24)}d${hours % 24 ? ` ${hours % 24}h` : ''}`;
}

export const age = (time) => (time ? duration(Date.now() - Date.parse(time)) : '?');

export function until(time) {
  const left = Date.parse(time) - Date.now();
  return left < 1000 ? 'any moment' : `in ${duration(left)}`;
}

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });

/** 'WaitingForNodes' reads 'Waiting for nodes'. */
export const words = (reason) => reason.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
