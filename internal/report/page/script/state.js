// What the reader has chosen. It lives in the URL and nowhere else, so a copied URL and Back both restore it.

/** @type {State} */
const defaults = {
  memory: '', process: '', measure: '', from: '', to: '', since: '', until: '', bands: '', rss: '', search: '',
  direction: '', frames: '', library: '', zoom: '', holder: '', table: '', sort: '', inclusive: '', function: '', census: '', theme: '',
};

/** @returns {State} */
export function currentState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const state = {...defaults};
  for (const key of /** @type {(keyof State)[]} */ (Object.keys(defaults))) state[key] = given.get(key) ?? '';
  return state;
}

/**
 * Takes a step that Back undoes.
 * @param {Partial<State>} changes
 * @param {string} gesture Steps in a row of one gesture, such as the keys of a search, are undone together.
 */
export function go(changes, gesture = '') {
  const chosen = Object.entries({...currentState(), ...changes}).filter(([, value]) => value);
  const hash = new URLSearchParams(chosen).toString();
  if (hash === location.hash.slice(1)) return;
  if (gesture && history.state === gesture) {
    history.replaceState(gesture, '', `#${hash}`);
  } else {
    history.pushState(gesture, '', `#${hash}`);
  }
  dispatchEvent(new PopStateEvent('popstate'));
}
