// Shows rows of data, each value as the service spelled it.

import { el, note, table } from './dom.js'
import { textOf } from './exact-json.js'
import { count } from './words.js'

/** @import { Row } from './exact-json.js' */

/** @typedef {{name: string, sql_type?: string, parquet_type?: string, nullable?: boolean}} Column */

const MOST_CHARACTERS = 200
// Control characters, and those that are invisible or turn the direction of text.
const UNSEEN = /([\p{Cc}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff])/u
const ESCAPES = new Map([
  ['\n', '\\n'],
  ['\r', '\\r'],
  ['\t', '\\t'],
])

/** @param {string} text */
const mark = (text) => el('span', 'mark', text)

/** @param {string} char */
const escaped = (char) => ESCAPES.get(char) ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`

/** @param {string} [type] */
const alignment = (type = '') =>
  /^((tiny|small|big)?int|decimal|numeric|(small)?money|real|float)\b/.test(type) ? 'number' : ''

/**
 * @param {string | null | undefined} text
 * @param {string} [type]
 */
export function valueCell(text, type) {
  if (typeof text !== 'string') return el('td', `value ${alignment(type)}`, mark('NULL'))
  const shown = [...text.slice(0, 2 * MOST_CHARACTERS)].slice(0, MOST_CHARACTERS).join('')
  const pieces = shown.split(UNSEEN).map((piece, at) => (at % 2 ? mark(escaped(piece)) : piece))
  // Quotes show where text begins and ends, if it is empty, has space around it or would pass for NULL.
  const value = el(/^$|^null$|^\s|\s$/i.test(shown) ? 'q' : 'bdi', '', ...pieces)
  return el('td', `value ${alignment(type)}`, value, shown !== text && mark('… cut'))
}

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
export function grid(label, columns, rows, summary = count(rows.length, 'row')) {
  /** @param {Column} column */
  const heading = ({ name, sql_type }) => el('th', alignment(sql_type), el('bdi', '', name), el('small', '', sql_type))
  /** @param {Row} row */
  const cells = (row) =>
    columns.map(({ name, sql_type }) => {
      const json = row.get(name) ?? 'null'
      return valueCell(json === 'null' ? null : textOf(json), sql_type)
    })
  return el('div', 'stack grid', table(label, columns.map(heading), rows.map(cells)), note(summary))
}
