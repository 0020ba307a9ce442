// One export, in the three forms that it takes: a direct request, a job and a curl line.

import { given, route, tablePath } from './api.js'
import { curlLine } from './curl.js'

/** @import { Options } from './api.js' */

/** @typedef {{table: string} | {query: string, params: Options} | {sql: string}} Subject */

/**
 * @param {Subject} subject
 * @param {Options} options
 */
export function directRequest(subject, options) {
  if ('table' in subject) return { url: route(tablePath(subject.table), options) }
  if ('sql' in subject) return { url: route('query', options), body: subject }
  return { url: route(`queries/${subject.query}`, { ...subject.params, ...given(options) }) }
}

/**
 * @param {Subject} subject
 * @param {Options} options
 */
export const jobRequest = (subject, options) => ({ export: { ...subject, ...given(options) } })

/**
 * @param {Subject} subject
 * @param {Options} options
 * @param {string} extension
 */
export function exportCurl(subject, options, extension) {
  const { url, body } = directRequest(subject, options)
  const name = 'table' in subject ? subject.table : 'query' in subject ? subject.query : 'query'
  const stem = name.match(/[\p{L}\p{N}_]+/gu)?.join('_') ?? 'export'
  return curlLine(url, '-f', '-o', `${stem}.${extension}`, ...(body ? ['--data-raw', JSON.stringify(body)] : []))
}
