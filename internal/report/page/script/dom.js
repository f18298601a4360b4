// Making elements. Strings always become text, never markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], 'style'>>} properties
 * @param {...(string|Node)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string|number>} attributes
 * @param {...(string|Node)} children
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * @param {string} key Finds the button that takes its place after a redraw.
 * @param {() => void} onclick
 * @param {...(string|Node)} children
 */
export function button(key, onclick, ...children) {
  const made = element('button', {onclick}, ...children);
  made.dataset.key = key;
  return made;
}

/** @param {string} text */
export const quiet = (text) => element('span', {className: 'quiet'}, text);

/** @param {string} colour */
export function swatch(colour) {
  const made = element('i', {className: 'swatch'});
  made.style.background = colour;
  return made;
}

/**
 * Runs a redraw, and gives the focus to the button that replaces the focused one.
 * @param {() => void} redraw
 */
export function keepingFocus(redraw) {
  const focused = /** @type {HTMLElement|null} */ (document.activeElement);
  const panel = focused?.closest('[tabindex="-1"][id]');
  redraw();
  if (!focused || focused.isConnected) return;
  const successor = document.querySelector(`[data-key="${CSS.escape(focused.dataset.key ?? '')}"]`) ?? panel;
  if (successor instanceof HTMLElement) successor.focus({preventScroll: true});
}

/**
 * Gives a list its options. An open list would close if they were replaced, so equal ones are left alone.
 * @param {string} id
 * @param {string[][]} options Pairs of a value and its text.
 * @param {string} value
 */
export function fillPicker(id, options, value) {
  const picker = /** @type {HTMLSelectElement} */ (byId(id));
  const signature = JSON.stringify(options);
  if (picker.dataset.options !== signature) {
    picker.dataset.options = signature;
    picker.replaceChildren(...options.map(([value, text]) => element('option', {value}, text)));
  }
  picker.value = value;
  picker.hidden = options.length < 2;
}

/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {MouseEvent} event
 * @param {string} text Empty to hide the tip.
 */
export function showTip(event, text) {
  const tip = byId('tip');
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = '0'; // so that it takes its full width before it is measured
  const fitsBelow = event.clientY + 18 + tip.offsetHeight <= innerHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 8}px`;
}
