// A progress bar with a line of text and a way to cancel.

import { button, el } from './dom.js'
import { size } from './words.js'

/**
 * @param {HTMLProgressElement} bar
 * @param {number | null | undefined} percent none if it is not known
 */
export function setPercent(bar, percent) {
  if (typeof percent === 'number') bar.value = percent
  else bar.removeAttribute('value')
}

/**
 * @param {string} label
 * @param {() => unknown} cancel
 */
export function progress(label, cancel) {
  const bar = el('progress', { max: 100, ariaLabel: label })
  const text = el('span', 'note', 'Starting…')
  const line = el('div', '', el('strong', '', label), text)
  /**
   * @param {string} state
   * @param {number | null} [percent]
   */
  const show = (state, percent) => {
    text.textContent = state
    setPercent(bar, percent)
  }
  /**
   * @param {number} bytes
   * @param {Blob} file
   */
  const showSent = (bytes, file) =>
    bytes < file.size
      ? show(`Sent ${size(bytes)} of ${size(file.size)}`, (100 * bytes) / file.size)
      : show('Reading the file…')
  return { element: el('div', 'progress', line, button('Cancel', cancel, 'small'), bar), show, showSent }
}
