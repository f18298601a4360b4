// The lines that weigh most, each with its source and with the callers of its heaviest stack.
import {data, describePlace, functionKey, functionOf, labelOf, largest, sum, whereIs} from './data.js';
import {button, byId, element, quiet} from './dom.js';
import {formatShare, formatValue} from './format.js';
import {go} from './state.js';
import {placesOf} from './tree.js';

const answerLines = 3;
const answerCallers = 4;

/** @param {Choice} choice */
export function drawAnswer(choice) {
  const {series, ownPlaces} = choice;
  const totals = new Float64Array(data.places.length);
  series.values.forEach((value, stack) => { totals[ownPlaces[stack]] += value; });
  const entries = largest(totals, answerLines).map((place) => answerEntry(choice, place, totals[place]));
  byId('answer-title').textContent = `${series.title}: ${formatValue(series.total, series.unit)}`;
  byId('answer-meaning').textContent = series.meaning;
  byId('answer').replaceChildren(...entries.length ? entries : [quiet('No stack has any.')]);
}

/**
 * @param {Choice} choice
 * @param {number} place
 * @param {number} value
 */
function answerEntry(choice, place, value) {
  const {series, ownPlaces} = choice;
  const name = button(`answer ${labelOf(place)}`, () => {
    go({function: functionKey(place), table: ''});
    byId('neighbours').scrollIntoView({block: 'nearest'});
  }, element('b', {}, functionOf(place)), ' ', element('span', {className: 'where'}, whereIs(place)));
  name.title = describePlace(place);
  const amount = element('div', {className: 'amount'}, element('b', {}, formatValue(value, series.unit)), quiet(formatShare(value, sum(series.values))));
  const details = element('div', {}, name);
  const {source} = data.places[place];
  if (source) details.append(element('code', {}, source));

  const ownValues = series.values.map((value, stack) => ownPlaces[stack] === place ? value : 0);
  const stacks = largest(ownValues, Infinity);
  const places = placesOf(choice, stacks[0]);
  const callers = places.slice(places.indexOf(place) + 1).map(labelOf);
  const chain = callers.slice(0, answerCallers).map((label) => `←\u00a0${label}`);
  if (callers.length > answerCallers) chain.push('← …');
  if (stacks.length > 1) chain.push(`(the largest of ${stacks.length.toLocaleString('en-US')} stacks)`);
  details.append(element('div', {className: 'quiet'}, chain.join(' ')));
  return element('li', {}, amount, details);
}
