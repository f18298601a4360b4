// The tree of stacks, with and without library frames. Each form is built once for each Data.
import {data} from './data.js';

/** @type {WeakMap<Data, {own: Uint32Array, whole?: Tree, brief?: Tree}>} */
const built = new WeakMap();

/** The origin of code that is never to blame. */
export const plumbing = 3;

/** @param {number} node */
const originAt = (node) => data.places[data.nodePlaces[node]].origin ?? 0;

function builtForData() {
  let forms = built.get(data);
  if (!forms) {
    const own = new Uint32Array(data.callers.length);
    for (let node = 1; node < own.length; node++) {
      const outer = own[data.callers[node]];
      own[node] = originAt(node) < plumbing && (!outer || originAt(node) <= originAt(outer)) ? node : outer;
    }
    forms = {own};
    built.set(data, forms);
  }
  return forms;
}

/** Returns for each node that of its own frame, or 0. */
export const ownByNode = () => builtForData().own;

/**
 * Returns the stacks without their plumbing, so that each ends in the library that asked for the memory, be it the system's.
 * @param {View} view
 */
export function askingNodes(view) {
  const asking = new Uint32Array(data.callers.length);
  for (let node = 1; node < asking.length; node++) asking[node] = originAt(node) < plumbing ? node : asking[data.callers[node]];
  return {leaves: view.nodes.map((node) => asking[node] || node), tree: linkCallees(data.callers.map((caller) => asking[caller]))};
}

/**
 * Returns for each stack the node of its own frame, or its innermost one if all of it is library code.
 * @param {View} view
 */
export function ownNodes(view) {
  const {own} = builtForData();
  return Uint32Array.from(view.nodes).map((node) => own[node] || node);
}

/** @param {boolean} hidesLibrary */
export function treeOf(hidesLibrary) {
  const forms = builtForData();
  if (hidesLibrary) return forms.brief ??= linkCallees(Uint32Array.from(data.callers).map((caller) => forms.own[caller]));
  return forms.whole ??= linkCallees(data.callers);
}

/**
 * @param {ArrayLike<number>} callers
 * @returns {Tree}
 */
function linkCallees(callers) {
  const firstCallee = new Uint32Array(callers.length);
  const nextCallee = new Uint32Array(callers.length);
  for (let node = 1; node < callers.length; node++) {
    nextCallee[node] = firstCallee[callers[node]];
    firstCallee[callers[node]] = node;
  }
  return {callers, firstCallee, nextCallee};
}

/**
 * Sums the stacks' values for each node, with all that it calls.
 * @param {Choice} choice
 * @param {Float64Array} values
 */
export function nodeTotals({tree, leaves}, values) {
  const totals = new Float64Array(tree.callers.length);
  values.forEach((value, stack) => { totals[leaves[stack]] += value; });
  for (let node = totals.length - 1; node > 0; node--) totals[tree.callers[node]] += totals[node];
  return totals;
}

/**
 * Returns the places of a stack, innermost first.
 * @param {Choice} choice
 * @param {number} stack
 */
export function placesOf({tree, leaves}, stack) {
  const places = [];
  for (let node = leaves[stack]; node; node = tree.callers[node]) places.push(data.nodePlaces[node]);
  return places;
}
