// A request as a line for a POSIX shell, with a button that copies it. The token stays in $TOKEN.

import { button, el } from './dom.js'

/** @param {string} word */
const quoted = (word) => (/^[\w./:,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)

/**
 * @param {string} url
 * @param {string[]} words curl's other arguments
 */
export function curlLine(url, ...words) {
  const rest = [...words, new URL(url, document.baseURI).href].map(quoted)
  return `curl -sS -H "Authorization: Bearer $TOKEN" ${rest.join(' ')}`
}

/** @param {HTMLElement} code */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent)
    return true
  } catch {
    // A page that came over plain HTTP has no clipboard API.
    getSelection()?.selectAllChildren(code)
    return document.execCommand('copy')
  }
}

/** @param {() => boolean} isComplete whether the request is ready to be copied */
export function curlBox(isComplete) {
  const code = el('pre', { className: 'curl', role: 'group', ariaLabel: 'curl line', tabIndex: 0 })
  const status = el('span', { className: 'note', role: 'status' })
  const copier = button('Copy as curl', async () => {
    if (isComplete()) status.textContent = (await copy(code)) ? 'Copied' : 'Copy the selected line'
  })
  /** @param {string} line */
  const show = (line) => {
    if (line === code.textContent) return
    code.textContent = line
    status.textContent = ''
  }
  return { code, controls: [copier, status], show }
}
