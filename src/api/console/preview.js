// Fetches the first rows of a table or a query.

import { broken, json, route, send, upload } from './api.js'
import { members } from './exact-json.js'
import { directRequest } from './export-request.js'
import { readInspection } from './inspection.js'

/** @import { Options } from './api.js' */
/** @import { Row } from './exact-json.js' */
/** @import { Subject } from './export-request.js' */
/** @import { Column } from './grid.js' */

/** @typedef {{rows: Row[], hasMore: boolean, columns?: Column[]}} Preview */

const ROWS = 50
const MOST_CHARACTERS = 8 << 20
// What proxies commonly allow in a URL, less room for the rest of it.
const LONGEST_COLUMN_LIST = 2000

/**
 * @param {Subject} subject
 * @param {Options} options
 * @param {AbortSignal} signal
 * @returns {Promise<Preview>}
 */
export async function preview(subject, options, signal) {
  // One row more than is shown tells whether there are more.
  const limit = String(Math.min(ROWS + 1, Number(options.limit || Infinity)))
  const columns = String(options.columns).length > LONGEST_COLUMN_LIST ? '' : options.columns
  const read = 'query' in subject ? namedQueryRows : 'sql' in subject ? sqlRows : textRows
  const found = await read(subject, { ...options, columns, limit }, signal)
  return { ...found, rows: found.rows.slice(0, ROWS), hasMore: found.hasMore || found.rows.length > ROWS }
}

/** @type {typeof preview} */
async function textRows(subject, options, signal) {
  const { url, body } = directRequest(subject, { ...options, format: 'jsonl' })
  const answer = await send(url, { body, signal })
  const reader = /** @type {ReadableStream} */ (answer.body).pipeThrough(new TextDecoderStream()).getReader()
  let text = ''
  while (text.length <= MOST_CHARACTERS) {
    const { done, value } = await reader.read().catch(broken)
    if (done) break
    text += value
  }
  await reader.cancel()
  // What follows the last line feed is nothing, or a row that was cut.
  return { rows: text.split('\n').slice(0, -1).map(members), hasMore: text.length > MOST_CHARACTERS }
}

/** @type {typeof preview} */
async function sqlRows(subject, options, signal) {
  const found = await textRows(subject, options, signal)
  // The server cannot describe every batch that it can run. The rows then give the names, with no types.
  const untyped = () => ({ columns: [...(found.rows[0]?.keys() ?? [])].map((name) => ({ name })) })
  const { columns } = await json(route('query/schema', { db: options.db }), { body: subject, signal }).catch(untyped)
  return { ...found, columns }
}

/**
 * A named query has no schema route. Its file records the types, so inspecting that gives both in one run.
 * @type {typeof preview}
 */
async function namedQueryRows(subject, options, signal) {
  const answer = await send(directRequest(subject, { ...options, format: 'parquet' }).url, { signal })
  const file = await answer.blob().catch(broken)
  const found = readInspection(await upload(route('inspect', { limit: String(ROWS) }), file, { signal }))
  const columns = found.columns.map(({ name, type }) => ({ name, sql_type: type }))
  return { rows: found.first_rows, hasMore: found.rows > found.first_rows.length, columns }
}
