// A table's filters and its order.

import { spelled } from './api.js'
import { button, el, field, input, select } from './dom.js'

/** @import { Column } from './grid.js' */

/** @type {[string, string][]} */
const OPERATORS = [
  ['eq', '='],
  ['ne', '≠'],
  ['lt', '<'],
  ['lte', '≤'],
  ['gt', '>'],
  ['gte', '≥'],
  ['like', 'like'],
  ['in', 'in'],
  ['lt_or_null', '< or null'],
  ['null', 'is null'],
  ['notnull', 'not null'],
]

/** @type {[RegExp, string][]} how values are spelled, for an operator and a type */
const EXAMPLES = [
  [/^like /, 'Cam%'],
  [/^in /, 'a,b,"c, d"'],
  [/ bit$/, 'true'],
  [/ date$/, '2024-01-31'],
  [/ datetimeoffset/, '2024-01-31T13:45:00+01:00'],
  [/datetime/, '2024-01-31T13:45:00'],
  [/ time/, '13:45:00'],
  [/binary/, '0x00ff'],
  [/char|text/, 'empty text'],
]

/**
 * @param {Column[]} columns
 * @returns {[string, string][]}
 */
const choices = (columns) => columns.map(({ name }) => [spelled(name), name])

/**
 * @param {Column[]} columns
 * @param {() => void} remove
 */
function filterRow(columns, remove) {
  const column = select(choices(columns), { ariaLabel: 'Filter column' })
  const operator = select(OPERATORS, { ariaLabel: 'Filter operator' })
  const value = input({ ariaLabel: 'Filter value' })
  const remover = button('×', remove, 'quiet')
  remover.ariaLabel = 'Remove filter'
  const fit = () => {
    const type = columns[column.selectedIndex].sql_type ?? ''
    value.disabled = operator.value === 'null' || operator.value === 'notnull'
    value.required = !/char|text/.test(type)
    value.placeholder = EXAMPLES.find(([pattern]) => pattern.test(`${operator.value} ${type}`))?.[1] ?? type
  }
  fit()
  return {
    element: el('div', { className: 'filter', oninput: fit }, column, operator, value, remover),
    focus: () => column.focus(),
    option: () => `${column.value}:${operator.value}${value.disabled ? '' : `:${value.value}`}`,
  }
}

/**
 * A change is announced by an `input` event.
 * @param {Column[]} columns
 */
export function criteria(columns) {
  /** @type {Set<ReturnType<typeof filterRow>>} */
  const filters = new Set()
  const announce = () => adder.dispatchEvent(new Event('input', { bubbles: true }))
  const add = () => {
    const filter = filterRow(columns, () => {
      filters.delete(filter)
      filter.element.remove()
      adder.focus()
      announce()
    })
    filters.add(filter)
    adder.before(filter.element)
    filter.focus()
    announce()
  }
  const adder = button('Add filter', add, 'small')
  const sort = select([['', 'Nothing'], ...choices(columns)])
  const direction = select([
    ['', 'Ascending'],
    ['-', 'Descending'],
  ])
  return {
    filters: el('div', 'stack', adder),
    fields: [field('Sort by', sort), field('Direction', direction)],
    options: () => ({
      filter: [...filters].map((filter) => filter.option()),
      order: sort.value && direction.value + sort.value,
    }),
  }
}
