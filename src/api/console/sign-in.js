// Asks for a token: at first, when the service refuses one, and when the user wants another.

import { route, sendAs } from './api.js'
import { openDialog } from './dialog.js'
import { button, el, field, input, note } from './dom.js'
import { Problem, detailsOf, problemView } from './problem.js'
import { claimsOf, session, signIn, signOut } from './session.js'
import { Slot } from './slot.js'
import { moment } from './words.js'

/** @import { Child } from './dom.js' */

/**
 * @param {string} pasted
 * @param {AbortSignal} signal
 */
async function checked(pasted, signal) {
  const token = pasted.replace(/^\s*Bearer\s/i, '').replace(/\s/g, '')
  if (!/^[!-~]+$/.test(token)) {
    throw new Problem({
      detail: 'this is not a token',
      hint: 'A token is three runs of letters and digits, with dots between.',
    })
  }
  // Listing jobs needs no scope. If the service fails for another reason, the token has passed.
  await sendAs(token, route('jobs'), { signal }).catch((error) => {
    const { code, status } = detailsOf(error)
    if (!code || status === 401 || code === 'keys_unavailable') throw error
  })
  return token
}

/**
 * @param {unknown} problem
 * @param {Child[]} buttons
 */
function tokenForm(problem, ...buttons) {
  const token = input({ type: 'password', required: true, autofocus: true })
  const outcome = new Slot()
  if (problem) outcome.show(problemView(problem))
  const actions = el('div', 'actions', el('button', 'primary', 'Connect'), ...buttons)
  const form = el('form', 'stack', field('Token', token), outcome.element, actions)
  form.onsubmit = (event) => {
    event.preventDefault()
    outcome.run(
      (signal) => checked(token.value, signal),
      (accepted) => void signIn(accepted),
    )
  }
  return form
}

export function signInView() {
  const how = el(
    'p',
    'note',
    'Paste a token from your identity provider, or from ',
    el('code', '', 'parqway token'),
    '.',
  )
  const keeping = note('It is kept in this tab only, until you close it or sign out.')
  return el('div', 'card welcome', el('h1', '', 'Connect'), how, tokenForm(null), keeping)
}

/** @type {HTMLDialogElement | undefined} */
let dialog

/** @param {unknown} [problem] why the present token was refused */
export function askForToken(problem) {
  if (dialog?.open) return
  const { caller, expires } = claimsOf(session.token)
  const close = () => dialog?.close()
  const state = problem
    ? 'Paste a new token. If it is the same caller’s, your work goes on where it stopped.'
    : `You are ${caller || 'connected'}${expires ? ` until ${moment(expires)}` : ''}. Paste a token to use in its place.`
  const form = tokenForm(problem, button('Sign out', signOut), button('Close', close))
  dialog = openDialog(problem ? 'The token was refused' : 'Change token', note(state), form)
  session.events.addEventListener('token', close, { once: true })
}
