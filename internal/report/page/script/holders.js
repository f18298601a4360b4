// What holds the blocks: a flame graph and a tree, by retained bytes. A choice in the other panels narrows them to its stacks.
import {data, functionNamed, functionOf, labelOf} from './data.js';
import {button, byId, element, quiet} from './dom.js';
import {formatShare, formatValue} from './format.js';
import {go} from './state.js';

const heldRowHeight = 20;
const mostHeldRows = 25; // under one parent in the tree
const narrowestHeld = 0.002; // of the width

/** @typedef {{held: Held|null, parent: Retainer|null, children: Retainer[], blocks: number, retained: number, weight: number}} Retainer */

/** @type {Set<string>} The paths that the reader has opened or closed in the tree, which outlast a redraw. */
const toggled = new Set();

/** @param {Choice} choice */
export function drawHolders(choice) {
  byId('holders').hidden = !data.held.length || choice.view.name !== 'heap';
  if (byId('holders').hidden) return;
  const chosen = functionNamed(choice.state.function);
  const root = retainers(choice, chosen);
  byId('holders-title').textContent = `Held: ${formatValue(root.retained, '')}`;
  byId('holders-meaning').textContent = chosen < 0 ? 'what keeps the blocks; choose a stack to see what holds its own' : `of the stacks through ${data.functions[chosen]}`;
  byId('all-holders').hidden = chosen < 0;
  byId('all-holders').onclick = () => go({function: '', zoom: ''});
  drawHeldFlame(root, choice.state.holder);
  byId('held-tree').replaceChildren(...root.children.length ? heldRows(root, root) : [quiet('None of their blocks was live at the leak check.')]);
}

/**
 * Returns the tree, with the bytes of the chosen processes and stacks.
 * @param {Choice} choice
 * @param {number} chosenFunction
 */
function retainers({state, chosen}, chosenFunction) {
  const zoom = state.zoom.split('\n').filter(Boolean).map((label) => label.split('\t')[0]);
  /** @param {number} node */
  const isChosen = (node) => {
    /** @type {number[]} */
    const places = [];
    for (let at = node; at; at = data.callers[at]) places.push(data.nodePlaces[at]);
    const hasLabel = (/** @type {string} */ label) => places.some((place) => label === labelOf(place) || label === functionOf(place));
    return places.some((place) => data.places[place].function === chosenFunction) && zoom.every(hasLabel);
  };
  /** @type {(held: Held|null, parent: Retainer|null) => Retainer} */
  const retainer = (held, parent) => ({held, parent, children: [], blocks: 0, retained: 0, weight: 0});
  const root = retainer(null, null);
  /** @type {Retainer[]} */
  const all = [];
  for (const held of data.held) {
    const made = retainer(held, all[held.parent] ?? root);
    all.push(made);
    for (let i = 0; i < held.parts.length; i += 4) {
      const [process, node, blocks, bytes] = held.parts.slice(i, i + 4);
      if (!chosen[process] || chosenFunction >= 0 && !isChosen(node)) continue;
      made.blocks += blocks;
      made.retained += bytes;
    }
    made.weight = Math.abs(made.retained);
  }
  for (const made of all.reverse()) {
    if (!made.parent || !made.weight) continue;
    made.parent.children.push(made);
    made.parent.retained += made.retained;
    made.parent.weight += made.weight;
  }
  for (const made of [root, ...all]) made.children.sort((a, b) => b.weight - a.weight);
  return root;
}

/**
 * Returns the State's holder for a node.
 * @param {Retainer} at
 * @returns {string}
 */
function heldPath({held, parent}) {
  if (!held || !parent) return '';
  return [heldPath(parent), `${held.name} ${held.where}`].filter(Boolean).join('\n');
}

/**
 * @param {Retainer} root
 * @param {string} zoom
 */
function drawHeldFlame(root, zoom) {
  /** @type {HTMLElement[]} */
  const boxes = [];
  let rows = 0;
  /** @type {(at: Retainer, left: number, share: number, row: number) => void} */
  const place = (at, left, share, row) => {
    const path = heldPath(at);
    const name = at.held?.name ?? 'all';
    const details = ` ${at.held?.where ?? ''} · ${formatValue(at.retained, '')}`;
    const box = button(`held ${path}`, () => go({holder: path}), name, element('small', {}, details));
    const hue = data.compared ? (at.retained > 0 ? 5 : 212) : 150 + 12 * (row % 5);
    box.title = name + details;
    box.style.cssText = `left:${100 * left}%;width:${100 * share}%;top:${row * heldRowHeight}px;background:hsl(${hue} 50% 76%)`;
    boxes.push(box);
    rows = Math.max(rows, row + 1);
    const zoomed = at.children.find((child) => `${zoom}\n`.startsWith(`${heldPath(child)}\n`));
    if (zoomed) return place(zoomed, left, share, row + 1);
    for (const child of at.children) {
      const part = share * child.weight / at.weight;
      if (part < narrowestHeld) break;
      place(child, left, part, row + 1);
      left += part;
    }
  };
  place(root, 0, 1, 0);
  byId('held-flame').style.height = `${rows * heldRowHeight}px`;
  byId('held-flame').replaceChildren(...boxes);
}

/**
 * @param {Retainer} parent
 * @param {Retainer} root
 * @returns {HTMLElement[]}
 */
function heldRows(parent, root) {
  const rows = parent.children.slice(0, mostHeldRows).map((at, i) => {
    const count = at.blocks ? `${formatValue(at.blocks, 'block')} × ` : '';
    const cells = [
      element('span', {className: 'amount'}, formatValue(at.retained, '')), element('span', {className: 'amount quiet'}, formatShare(at.retained, root.retained)),
      `${count}${at.held?.name} `, element('span', {className: 'where'}, at.held?.where ?? ''), quiet(at.held?.byMiddle ? ' by a pointer into the middle' : ''),
    ];
    if (!at.children.length) return element('div', {className: 'leaf'}, ...cells);
    const path = heldPath(at);
    const isUsuallyOpen = i === 0;
    const details = element('details', {open: isUsuallyOpen !== toggled.has(path)}, element('summary', {}, ...cells));
    const fill = () => details.open && details.children.length === 1 && details.append(...heldRows(at, root));
    details.ontoggle = () => {
      toggled[details.open === isUsuallyOpen ? 'delete' : 'add'](path);
      fill();
    };
    fill();
    return details;
  });
  const more = parent.children.length - rows.length;
  return more ? [...rows, element('div', {className: 'leaf quiet'}, `and ${more} more`)] : rows;
}
