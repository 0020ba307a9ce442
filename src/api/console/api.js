// Requests to the public API. Every path is relative, so that the console works behind a prefix.

import { Problem, UnreadableFile } from './problem.js'
import { renewal, session } from './session.js'

/** @typedef {Record<string, string | string[] | undefined>} Options one that is empty is left out */
/** @typedef {{method?: string, body?: object, signal?: AbortSignal}} Sending */

/**
 * @param {Options} options
 * @returns {Options}
 */
export const given = (options) => Object.fromEntries(Object.entries(options).filter(([, value]) => value?.length))

/**
 * @param {string} path under `v1/`
 * @param {Options} options
 */
export function route(path, options = {}) {
  const pairs = Object.entries(given(options)).flatMap(([name, values = []]) =>
    [values].flat().map((value) => [name, value]),
  )
  const query = String(new URLSearchParams(pairs)).replaceAll('%2C', ',').replaceAll('%3A', ':')
  return `v1/${path}${query && '?'}${query}`
}

/** @param {string} table */
export const tablePath = (table) => `tables/${encodeURIComponent(table)}`

/**
 * A column's name as an option takes it.
 * @param {string} name
 */
export const spelled = (name) => (/^\w+$/.test(name) ? name : `[${name.replaceAll(']', ']]')}]`)

/**
 * Throws what the browser reports for a broken connection as a problem.
 * @param {unknown} error
 * @returns {never}
 */
export function broken(error) {
  throw error instanceof TypeError ? Problem.disconnected() : error
}

/**
 * @param {string} token
 * @param {string} url
 * @param {Sending} [sending]
 */
export async function sendAs(token, url, { body, method = body ? 'POST' : 'GET', signal } = {}) {
  const headers = { Authorization: `Bearer ${token}`, ...(body && { 'Content-Type': 'application/json' }) }
  const answer = await fetch(url, { method, headers, body: JSON.stringify(body), signal, cache: 'no-store' }).catch(
    broken,
  )
  if (answer.ok) return answer
  throw Problem.of(answer.status, await answer.text().catch(broken), answer.headers.get('X-Request-Id'))
}

/**
 * A request that is refused its token has done nothing, so it is sent again with the next one.
 * @template T
 * @param {(token: string) => Promise<T>} request
 */
async function authorised(request) {
  for (;;) {
    const { token } = session
    try {
      return await request(token)
    } catch (error) {
      if (!(error instanceof Problem) || error.details.status !== 401) throw error
      if (token === session.token) await renewal(error)
    }
  }
}

/**
 * @param {string} url
 * @param {Sending} [sending]
 */
export const send = (url, sending) => authorised((token) => sendAs(token, url, sending))

/**
 * For answers that hold no values of data as numbers.
 * @param {string} url
 * @param {Sending} [sending]
 */
export const json = async (url, sending) => (await send(url, sending)).json().catch(broken)

/**
 * Posts a file, and gives the answer's text. `fetch` cannot report an upload's progress.
 * @param {string} url
 * @param {Blob} file
 * @param {{signal: AbortSignal, key?: string, onSent?: (bytes: number) => void}} how
 * @returns {Promise<string>}
 */
export function upload(url, file, { signal, key, onSent }) {
  /** @param {string} token */
  const post = (token) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const request = new XMLHttpRequest()
      request.open('POST', url)
      request.setRequestHeader('Authorization', `Bearer ${token}`)
      request.setRequestHeader('Content-Type', 'application/octet-stream')
      if (key) request.setRequestHeader('Idempotency-Key', key)
      request.upload.onprogress = (event) => onSent?.(event.loaded)
      request.onload = () => {
        if (request.status === 200) return resolve(request.responseText)
        // The file will be sent again, with the next token.
        if (request.status === 401) onSent?.(0)
        reject(Problem.of(request.status, request.responseText, request.getResponseHeader('X-Request-Id')))
      }
      request.onerror = async () => reject(await whyUnsent(file))
      request.onabort = () => reject(signal.reason)
      signal.addEventListener('abort', () => request.abort())
      request.send(file)
    })
  return authorised(post)
}

/**
 * A browser reports a file that has changed since it was chosen as a failure of the network.
 * @param {Blob} file
 */
const whyUnsent = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(Problem.disconnected, () => new UnreadableFile())
