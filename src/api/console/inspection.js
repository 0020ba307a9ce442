// What a file holds: the answer of /v1/inspect, and how it is shown.

import { bytesChart } from './chart.js'
import { card, el, table } from './dom.js'
import { members, parts } from './exact-json.js'
import { grid, valueCell } from './grid.js'
import { count, digits, joined } from './words.js'

/** @import { Row } from './exact-json.js' */

/**
 * @typedef {object} InspectedColumn
 * @property {string} name
 * @property {string} type
 * @property {number} nulls
 * @property {string | null} min
 * @property {string | null} max
 * @property {number} misfits
 * @property {string} [first_misfit]
 * @property {{compressed_bytes: number, uncompressed_bytes: number}} [storage]
 */

/**
 * @typedef {object} Inspection
 * @property {string} format
 * @property {number} rows
 * @property {string | null} writer
 * @property {{encoding: string, delimiter: string}} [dialect]
 * @property {InspectedColumn[]} columns
 * @property {Row[]} first_rows
 */

const SHOWN_ROWS = 10

/**
 * @param {string} json
 * @returns {Inspection}
 */
export const readInspection = (json) => ({
  ...JSON.parse(json),
  first_rows: parts(members(json).get('first_rows') ?? '[]').map(members),
})

/** @param {Inspection} inspection */
export const factsOf = ({ format, rows, columns, writer, dialect }) =>
  joined(
    format,
    count(rows, 'row'),
    count(columns.length, 'column'),
    writer && `written by ${writer}`,
    dialect && `${dialect.encoding}, split at ${JSON.stringify(dialect.delimiter)}`,
  )

/** @param {InspectedColumn[]} columns */
function schema(columns) {
  /** @param {string | null} value */
  const bound = (value) => (value === null ? '' : valueCell(value))
  const rows = columns.map(({ name, type, nulls, min, max }) => [
    el('bdi', '', name),
    el('td', 'type', type),
    el('td', 'number', digits(nulls)),
    bound(min),
    bound(max),
  ])
  const misfits = columns
    .filter(({ misfits }) => misfits)
    .map(({ name, misfits, first_misfit }) =>
      el('p', 'warning', `${name}: ${count(misfits, 'value')} will not fit. ${first_misfit}`),
    )
  return card(
    'Schema',
    table('Schema', ['Name', 'Type', el('th', 'number', 'Nulls'), 'Least', 'Greatest'], rows),
    ...misfits,
  )
}

/** @param {Inspection} inspection */
export function inspectionView(inspection) {
  const columns = inspection.columns.map(({ name, type }) => ({ name, sql_type: type }))
  const rows = inspection.first_rows.slice(0, SHOWN_ROWS)
  const first = el('details', 'card', el('summary', '', 'First rows'), grid('First rows', columns, rows))
  return el(
    'div',
    'stack',
    el('div', 'pair', schema(inspection.columns), card('Bytes per column', bytesChart(inspection))),
    first,
  )
}
