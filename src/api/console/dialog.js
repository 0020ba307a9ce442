// Modal dialogs.

import { button, el } from './dom.js'

/** @import { Child } from './dom.js' */

/**
 * Opens a dialog, which leaves the page when it closes.
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(title, ...children) {
  const dialog = el('dialog', { ariaLabel: title }, el('h1', '', title), ...children)
  dialog.addEventListener('close', () => dialog.remove())
  document.body.append(dialog)
  dialog.showModal()
  return dialog
}

/**
 * The focus starts on the harmless answer.
 * @param {string} title
 * @param {string} consequence
 * @param {string} action
 * @returns {Promise<boolean>}
 */
export function confirmed(title, consequence, action) {
  const no = button('Cancel', () => dialog.close())
  const yes = button(action, () => dialog.close('yes'), 'danger')
  const dialog = openDialog(title, el('p', '', consequence), el('div', 'actions', no, yes))
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes')))
}
