// Finds the page's elements, and shows messages. All text goes in as text, never as markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new TypeError(`The page has no ${kind.name} #${id}.`);
  return found;
}

/**
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  const target = element(id, HTMLElement);
  // Writing the same text again would clear the reader's selection.
  if (target.textContent !== text) target.textContent = text;
}

/**
 * @param {string} id
 * @param {string[]} lines
 */
export function setList(id, lines) {
  const list = element(id, HTMLUListElement);
  if (list.textContent === lines.join("")) return;
  const item = (/** @type {string} */ textContent) =>
    Object.assign(document.createElement("li"), { textContent });
  list.replaceChildren(...lines.map(item));
}

/** @type {Map<string, string>} */
const messages = new Map();

/**
 * Show a message over the picture, where it is also seen in full screen.
 * @param {string} topic A later message on the same topic replaces this one.
 * @param {string | null} text Null takes the topic's message away.
 */
export function announce(topic, text) {
  if (text === null) messages.delete(topic);
  else messages.set(topic, text);
  setList("messages", [...new Set(messages.values())]);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {number} ms */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
