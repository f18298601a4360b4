// Figures as text, written as the text report writes them.
import {data} from './data.js';

/** @param {number} n */
export function formatBytes(n) {
  let prefix = -1;
  for (; Math.abs(n) >= 1023.95; prefix++) n /= 1024;
  return prefix < 0 ? `${Math.round(n)} B` : `${n.toFixed(1)} ${'KMGTPE'[prefix]}iB`;
}

const digits = new Intl.NumberFormat('en-US');

/**
 * @param {number} n
 * @param {string} unit "" for bytes.
 */
export function formatValue(n, unit) {
  const estimate = data.estimated && n !== 0 ? '~' : '';
  const rise = data.compared && n > 0 ? '+' : '';
  return estimate + rise + (unit ? digits.format(n) : formatBytes(n));
}

/**
 * Returns "" where a share means nothing.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  return data.compared || !whole ? '' : `${(100 * part / whole).toFixed(1)}%`;
}

/** @param {number} seconds */
export function formatTime(seconds) {
  return seconds > 0 && seconds < 1 ? `${+(seconds * 1000).toPrecision(3)} ms` : `${+seconds.toFixed(2)} s`;
}
