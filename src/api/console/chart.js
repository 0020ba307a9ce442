// The chart of a file's bytes per column.

import { el, note } from './dom.js'
import { textOf } from './exact-json.js'
import { count, size } from './words.js'

/** @import { Inspection } from './inspection.js' */

/**
 * Only Parquet stores columns apart. In other files, the first rows' text stands for the rest.
 * @param {Inspection} inspection
 */
function measure({ format, columns, rows, first_rows: sample }) {
  if (format === 'parquet') {
    const bytes = columns.map(({ storage }) => storage?.compressed_bytes ?? 0)
    return { bytes, caption: 'As stored, after compression.' }
  }
  const encoder = new TextEncoder()
  /** @param {string} [json] */
  const length = (json = 'null') => (json === 'null' ? 0 : encoder.encode(textOf(json)).length)
  const scale = rows / Math.max(sample.length, 1)
  const bytes = columns.map(({ name }) =>
    Math.round(scale * sample.reduce((sum, row) => sum + length(row.get(name)), 0)),
  )
  const basis = sample.length < rows ? `, estimated from the first ${count(sample.length, 'row')}` : ''
  return { bytes, caption: `The values as text${basis}.` }
}

/** @param {Inspection} inspection */
export function bytesChart(inspection) {
  const { bytes, caption } = measure(inspection)
  const [most, total] = [
    Math.max(1, ...bytes),
    Math.max(
      1,
      bytes.reduce((sum, each) => sum + each, 0),
    ),
  ]
  const bars = inspection.columns
    .map(({ name }, at) => ({ name, bytes: bytes[at] }))
    .sort((a, b) => b.bytes - a.bytes)
    .map(({ name, bytes }) => {
      const bar = el('span', 'bar')
      bar.style.width = `${(100 * bytes) / most}%`
      const share = el('small', '', `${Math.round((100 * bytes) / total)}%`)
      return el('li', '', el('bdi', '', name), bar, el('span', { title: count(bytes, 'byte') }, size(bytes)), share)
    })
  return el(
    'div',
    'stack',
    el('ol', { className: 'chart', tabIndex: 0, ariaLabel: 'Bytes per column' }, ...bars),
    note(caption),
  )
}
