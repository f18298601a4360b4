// The page's data, and the names of its places.
import {byId} from './dom.js';

/** @type {Data} */
export let data = JSON.parse(byId('data').textContent ?? '');

/** @param {Data} newer */
export function replaceData(newer) {
  data = newer;
}

/** @param {number} place */
export const functionOf = (place) => data.functions[data.places[place].function];

/**
 * Returns the State's function for a place. It tells functions of one name apart by their files.
 * @param {number} place
 */
export const functionKey = (place) => `${functionOf(place)}\t${data.places[place].file ?? data.places[place].module ?? ''}`;

/**
 * Returns the function that a State names, or -1.
 * @param {string} key
 */
export function functionNamed(key) {
  const place = key ? data.places.findIndex((_, place) => place > 0 && (functionKey(place) === key || functionOf(place) === key)) : -1;
  return data.places[place]?.function ?? -1;
}

/**
 * Returns "file:line", or the module where no line is known.
 * @param {number} place
 */
export function whereIs(place) {
  const {file, line, module} = data.places[place];
  if (file) return file.slice(file.lastIndexOf('/') + 1) + (line ? `:${line}` : '');
  const isUnnamed = functionOf(place).startsWith(`${module}+0x`);
  return isUnnamed ? '' : module ?? '';
}

/** @param {number} place */
export const labelOf = (place) => `${functionOf(place)}  ${whereIs(place)}`.trimEnd();

/**
 * Returns all that is known of a place, on several lines.
 * @param {number} place
 */
export function describePlace(place) {
  const {wholeName, file, line, module, source} = data.places[place];
  return [wholeName ?? functionOf(place), line ? `${file}:${line}` : file, source, module].filter(Boolean).join('\n');
}

/**
 * @param {number[]} pairs
 * @param {(stack: number, bytes: number) => void} visit
 */
export function eachPair(pairs, visit) {
  for (let i = 0; i < pairs.length; i += 2) visit(pairs[i], pairs[i + 1]);
}

/** @param {ArrayLike<number>} values */
export function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/**
 * Returns the indexes of the largest values that are not 0. A fall counts as much as an equal rise.
 * @param {Float64Array} values
 * @param {number} count
 */
export function largest(values, count) {
  const indexes = [...values.keys()].filter((index) => values[index]);
  return indexes.sort((a, b) => Math.abs(values[b]) - Math.abs(values[a])).slice(0, count);
}
