// A result's columns with their types, and which of them to export.

import { spelled } from './api.js'
import { button, el, input, table } from './dom.js'
import { rove } from './roving.js'
import { digits } from './words.js'

/** @import { Column } from './grid.js' */

const SEARCHABLE = 12

/**
 * A change is announced by an `input` event.
 * @param {Column[]} columns
 * @param {Column[]} [leftOut] those that start unticked, by name
 */
export function columnPicker(columns, leftOut = []) {
  const isLeftOut = new Set(leftOut.map(({ name }) => name))
  const boxes = columns.map(({ name }) => el('input', { type: 'checkbox', checked: !isLeftOut.has(name) }))
  const hasParquet = columns.some((column) => column.parquet_type)
  const list = table(
    'Columns',
    ['Name', 'SQL type', ...(hasParquet ? ['Parquet type'] : [])],
    columns.map(({ name, sql_type = '', parquet_type = '', nullable }, at) => [
      el('label', 'check', boxes[at], el('bdi', '', name)),
      el('td', 'type', sql_type, nullable === false && el('small', '', ' not null')),
      ...(hasParquet ? [el('td', 'type', parquet_type)] : []),
    ]),
  )
  list.tabIndex = -1
  const rows = [...list.querySelectorAll('tr')].slice(1)
  const resetStop = rove(list, 'input')
  const chosen = () => columns.filter((_, at) => boxes[at].checked)

  const search = input({ type: 'search', placeholder: 'Find', ariaLabel: 'Find columns' })
  search.hidden = columns.length <= SEARCHABLE
  search.oninput = (event) => {
    event.stopPropagation()
    rows.forEach((row, at) => (row.hidden = !columns[at].name.toLowerCase().includes(search.value.toLowerCase())))
    resetStop()
  }

  /** @param {boolean} checked */
  const tickFound = (checked) => {
    boxes.forEach((box, at) => rows[at].hidden || (box.checked = checked))
    list.dispatchEvent(new Event('input', { bubbles: true }))
  }
  const tally = el('span', 'note')
  const recount = () => (tally.textContent = `${digits(chosen().length)} of ${digits(columns.length)}`)
  list.oninput = recount
  recount()
  resetStop()

  const tools = [button('All', () => tickFound(true), 'small'), button('None', () => tickFound(false), 'small')]
  return {
    element: el('div', 'stack picker', el('div', 'actions', search, ...tools, tally), list),
    chosen,
    leftOut: () => columns.filter((_, at) => !boxes[at].checked),
    isEmpty: () => columns.length > 0 && chosen().length === 0,
    option: () =>
      boxes.every((box) => box.checked)
        ? ''
        : chosen()
            .map(({ name }) => spelled(name))
            .join(','),
  }
}
