// Builds elements. A string becomes a text node, so nothing here can turn data into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean))

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] or only its classes
 * @param {Child[]} children
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag)
  if (properties) Object.assign(element, typeof properties === 'string' ? { className: properties } : properties)
  element.append(...present(children))
  return element
}

/**
 * Replaces an element's children. If one had the focus, the keyboard keeps its place.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const hadFocus = element.contains(document.activeElement)
  element.replaceChildren(...present(children))
  if (hadFocus && !element.contains(document.activeElement)) focusOn(element)
}

/**
 * Focuses an element that is no control.
 * @param {HTMLElement} element
 */
export function focusOn(element) {
  element.tabIndex = -1
  element.focus()
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
export const button = (label, action, className = '') =>
  el('button', { type: 'button', className, onclick: () => void action() }, label)

/** @param {Partial<HTMLInputElement>} [properties] */
export const input = (properties) =>
  el('input', { type: 'text', autocomplete: 'off', autocapitalize: 'off', spellcheck: false, ...properties })

/** @param {Partial<HTMLInputElement>} [properties] */
export const wholeNumber = (properties) =>
  input({ inputMode: 'numeric', pattern: '[0-9]+', title: 'A whole number', ...properties })

/** @param {[value: string, label: string][]} choices */
export const options = (choices) => choices.map(([value, label]) => el('option', { value }, label))

/**
 * @param {[value: string, label: string][]} choices
 * @param {Partial<HTMLSelectElement>} [properties]
 */
export const select = (choices, properties) => el('select', properties, ...options(choices))

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [help]
 */
export const field = (label, control, help) =>
  el('label', 'field', el('span', '', label), control, help && el('small', '', help))

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) =>
  el('section', { className: 'card', ariaLabel: title }, el('h2', '', title), ...children)

/** @param {string} text */
export const note = (text) => el('p', 'note', text)

/**
 * A table that scrolls by itself, and by keyboard, so that the page never scrolls sideways.
 * @param {string} label
 * @param {(string | HTMLTableCellElement)[]} headings
 * @param {(string | HTMLElement)[][]} rows
 */
export function table(label, headings, rows) {
  /** @type {(tag: 'th' | 'td', cells: (string | HTMLElement)[]) => HTMLElement} */
  const row = (tag, cells) =>
    el('tr', '', ...cells.map((cell) => (cell instanceof HTMLTableCellElement ? cell : el(tag, '', cell))))
  const head = el('thead', '', row('th', headings))
  const body = el('tbody', '', ...rows.map((cells) => row('td', cells)))
  return el('div', { className: 'scroll', tabIndex: 0 }, el('table', { ariaLabel: label }, head, body))
}
