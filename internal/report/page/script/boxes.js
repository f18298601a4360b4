// The boxes of the flame graph. A box finds its children only when it is drawn, so the cost of a picture
// hardly grows with the number of stacks.
import {data, functionOf, labelOf, sum} from './data.js';
import {nodeTotals} from './tree.js';

export class Boxes {
  /** @param {Choice} choice */
  constructor(choice) {
    const {state, series, leaves} = choice;
    const weights = series.values.map(Math.abs);
    this.choice = choice;
    this.bottomUp = state.direction === 'up';
    this.byFunction = state.frames === 'functions';
    this.nodeValues = this.bottomUp ? null : nodeTotals(choice, series.values);
    this.nodeWeights = this.nodeValues && data.compared ? nodeTotals(choice, weights) : this.nodeValues;
    const stacks = this.bottomUp ? [...weights.keys()].filter((stack) => weights[stack]) : [];
    const nodes = this.bottomUp ? stacks.map((stack) => leaves[stack]) : [0];
    /** @type {Box} */
    this.root = {label: 'all', place: 0, value: sum(series.values), weight: sum(weights), parent: null, nodes, stacks};
  }

  /**
   * Returns the boxes under a box, the widest first.
   * @param {Box} parent
   */
  children(parent) {
    /** @type {Map<number, Box & {heaviest: number}>} */
    const boxes = new Map();
    /** @type {(node: number, value: number, weight: number) => Box} */
    const add = (node, value, weight) => {
      const place = data.nodePlaces[node];
      const key = this.byFunction ? data.places[place].function : place;
      const box = boxes.get(key) ?? {label: '', place, value: 0, weight: 0, heaviest: 0, parent, nodes: [], stacks: []};
      boxes.set(key, box);
      box.value += value;
      box.weight += weight;
      if (weight > box.heaviest) [box.place, box.heaviest] = [place, weight];
      return box;
    };
    const {tree, series} = this.choice;
    const {nodeValues, nodeWeights} = this;
    parent.nodes.forEach((node, i) => {
      if (nodeValues && nodeWeights) {
        for (let callee = tree.firstCallee[node]; callee; callee = tree.nextCallee[callee]) {
          if (nodeWeights[callee]) add(callee, nodeValues[callee], nodeWeights[callee]).nodes.push(callee);
        }
      } else if (node) {
        const value = series.values[parent.stacks[i]];
        const box = add(node, value, Math.abs(value));
        box.nodes.push(tree.callers[node]);
        box.stacks.push(parent.stacks[i]);
      }
    });
    /** @type {Map<string, number>} */
    const uses = new Map();
    for (const box of boxes.values()) {
      box.label = this.byFunction ? functionOf(box.place) : labelOf(box.place);
      uses.set(box.label, (uses.get(box.label) ?? 0) + 1);
    }
    for (const box of boxes.values()) {
      const {file, module, origin} = data.places[box.place];
      if (uses.get(box.label) !== 1) box.label += ['', file, module, this.byFunction ? '' : origin].join('\t'); // a zoom finds it by its label
    }
    return [...boxes.values()].sort((a, b) => b.weight - a.weight);
  }

  /**
   * Returns the boxes from the root along a path, as far as it exists.
   * @param {string} zoom
   */
  along(zoom) {
    const path = [this.root];
    for (const label of zoom.split('\n')) {
      const next = this.children(path[path.length - 1]).find((box) => box.label === label);
      if (!next) break;
      path.push(next);
    }
    return path;
  }
}

/**
 * Returns the State's zoom for a box.
 * @param {Box} box
 */
export function zoomOf(box) {
  const labels = [];
  for (let at = box; at.parent; at = at.parent) labels.unshift(at.label);
  return labels.join('\n');
}
