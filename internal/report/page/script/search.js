// What the search box matches.
import {data, describePlace, labelOf} from './data.js';
import {ownByNode} from './tree.js';

/**
 * Says for each place whether it has every word. A frame may be pasted as a box or the text report shows it.
 * @param {string} text
 */
export function search(text) {
  const withoutAmount = text.toLowerCase().replace(/ · [^·]*$/, '').replace(/\s\((?:inlined|by frame pointer)\)/g, '');
  const words = withoutAmount.replace(/\s\(([^\s()]+?)(?:\+0x[\da-f]+)?\)/g, ' $1').split(/\s+/).filter(Boolean);
  if (!words.length) return null;
  return data.places.map((_, place) => {
    const known = `${labelOf(place)}\n${describePlace(place)}`.toLowerCase();
    return place > 0 && words.every((word) => known.includes(word));
  });
}

/**
 * Sums the stacks that have a match, and those in which it can be seen without library frames.
 * @param {boolean[]} matches
 * @param {View} view
 * @param {Float64Array} values
 */
export function matchedValues(matches, view, values) {
  const own = ownByNode();
  const [inAny, inOwn] = [0, 1].map(() => new Uint8Array(data.callers.length));
  for (let node = 1; node < own.length; node++) {
    const isMatch = matches[data.nodePlaces[node]];
    inAny[node] = isMatch ? 1 : inAny[data.callers[node]];
    inOwn[node] = isMatch && own[node] === node ? 1 : inOwn[data.callers[node]];
  }
  const sums = {all: 0, inOwnFrames: 0};
  values.forEach((value, stack) => {
    const node = view.nodes[stack];
    if (inAny[node]) sums.all += value;
    if (inOwn[node] || !own[node] && matches[data.nodePlaces[node]]) sums.inOwnFrames += value;
  });
  return sums;
}
