// The chosen function: who calls it, its own lines, and what it calls.
import {data, describePlace, functionKey, functionNamed, functionOf, labelOf, largest, whereIs} from './data.js';
import {button, byId, element, quiet} from './dom.js';
import {formatValue} from './format.js';
import {go} from './state.js';
import {placesOf} from './tree.js';

const mostNeighbours = 8;

/** @param {Choice} choice */
export function drawNeighbours(choice) {
  const {state, series} = choice;
  const chosen = functionNamed(state.function);
  if (chosen < 0) {
    byId('neighbours').replaceChildren(element('h2', {}, 'Callers and callees'), quiet('Choose a function in the table or in the graph.'));
    return;
  }
  const [callers, lines, callees] = [0, 1, 2].map(() => new Float64Array(data.places.length));
  let total = 0;
  series.values.forEach((value, stack) => {
    const places = value ? placesOf(choice, stack) : [];
    const depths = [...places.keys()].filter((depth) => data.places[places[depth]].function === chosen);
    if (!depths.length) return;
    total += value;
    /** @type {(sums: Float64Array, step: number) => void} A recursion counts each place once. */
    const count = (sums, step) => new Set(depths.map((depth) => places[depth + step])).forEach((place) => {
      if (place) sums[place] += value;
    });
    count(callers, 1);
    count(lines, 0);
    count(callees, -1);
  });
  byId('neighbours').replaceChildren(
    element('h2', {}, data.functions[chosen]), quiet(`${series.title}: ${formatValue(total, series.unit)}, with what it calls`),
    ...neighbourList('Called from', callers, series.unit), ...neighbourList('Its lines', lines, series.unit), ...neighbourList('Calls', callees, series.unit),
  );
}

/**
 * @param {string} title
 * @param {Float64Array} sums By place.
 * @param {string} unit
 */
function neighbourList(title, sums, unit) {
  const places = largest(sums, Infinity);
  if (!places.length) return [];
  const items = places.slice(0, mostNeighbours).map((place) => {
    const name = button(`${title} ${labelOf(place)}`, () => go({function: functionKey(place)}),
      functionOf(place), ' ', element('span', {className: 'where'}, whereIs(place)));
    const {source} = data.places[place];
    const details = element('div', {title: describePlace(place)}, name, source ? element('code', {}, source) : '');
    return element('li', {}, element('div', {className: 'amount'}, formatValue(sums[place], unit)), details);
  });
  const more = places.length > items.length ? ` (the first ${items.length} of ${places.length})` : '';
  return [element('h3', {}, title + more), element('ol', {className: 'entries'}, ...items)];
}
