// Starts the console, and shows the view that the URL's fragment names.

import { offerDatabases } from './databases.js'
import { button, fill } from './dom.js'
import { exportView } from './export-view.js'
import { jobsView } from './jobs-view.js'
import { loadView } from './load-view.js'
import { claimsOf, session } from './session.js'
import { askForToken, signInView } from './sign-in.js'

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector))

async function start() {
  const caller = claimsOf(session.token).caller
  const account = button(caller || 'Token', askForToken, 'caller')
  account.ariaLabel = `Change token: ${caller}`
  fill(part('#caller'), account)
  await offerDatabases(part('#database'))
  session.events.addEventListener('token', () => offerDatabases(part('#database')))

  const [load, jobs] = [loadView(), jobsView()]
  const views = new Map([
    ['#export', exportView()],
    ['#load', load.element],
    ['#jobs', jobs.element],
  ])
  const showView = () => {
    const current = views.has(location.hash) ? location.hash : '#export'
    views.forEach((view, hash) => (view.hidden = hash !== current))
    for (const link of part('nav').querySelectorAll('a')) link.ariaCurrent = link.hash === current ? 'page' : null
    jobs.watch(current === '#jobs')
  }
  addEventListener('hashchange', showView)
  showView()
  part('nav').hidden = false
  fill(part('main'), ...views.values())

  takeDrops((file) => {
    location.hash = '#load'
    load.open(file)
  })
}

/**
 * A file may be dropped anywhere. Left to the browser, one that missed its mark would replace the page.
 * @param {(file: File) => void} open
 */
function takeDrops(open) {
  /** @param {boolean} isOver */
  const mark = (isOver) => document.body.classList.toggle('dragging', isOver)
  addEventListener('dragover', (event) => {
    if (mark(event.dataTransfer?.types.includes('Files') ?? false)) event.preventDefault()
  })
  addEventListener('dragleave', () => mark(false))
  addEventListener('drop', (event) => {
    mark(false)
    const file = event.dataTransfer?.files[0]
    if (!file) return
    event.preventDefault()
    if (!document.querySelector('dialog[open]')) open(file)
  })
}

session.events.addEventListener('refused', (event) => askForToken(/** @type {CustomEvent} */ (event).detail))
if (session.token) {
  start()
} else {
  fill(part('main'), signInView())
  part('input').focus()
  session.events.addEventListener('token', start, { once: true })
}
