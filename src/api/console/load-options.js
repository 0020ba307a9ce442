// A load's options: how its file is read, and where and how its rows go.

import { el, field, input, select, wholeNumber } from './dom.js'

/** @import { Options } from './api.js' */
/** @import { Table } from './catalog.js' */

/** @typedef {Record<string, HTMLInputElement | HTMLSelectElement>} Controls by their options' names */

const MODES = new Map([
  ['append', 'Adds the rows.'],
  ['create', 'Makes a new table.'],
  ['upsert', 'Updates by key, inserts the rest.'],
  ['replace', 'Deletes every row first.'],
])

/**
 * @param {Controls} controls
 * @returns {Options}
 */
function valuesOf(controls) {
  /** @param {Controls[string]} control */
  const isSet = (control) => !control.disabled && !control.matches('[type=checkbox]:not(:checked)')
  return Object.fromEntries(
    Object.entries(controls).map(([name, control]) => [name, isSet(control) ? control.value : '']),
  )
}

/**
 * The rarer options go by the API's own names, since those are what an error's hint gives.
 * @param {string} title
 * @param {Controls} controls
 */
function more(title, controls) {
  const named = Object.entries(controls)
  const fields = named.map(([name, control]) => control.type !== 'checkbox' && field(name, control))
  const flags = named.map(
    ([name, control]) => control.type === 'checkbox' && el('label', 'check', control, `${name}=${control.value}`),
  )
  return el('details', '', el('summary', '', title), el('div', 'fields', ...fields), el('div', 'fields', ...flags))
}

/** @param {string[]} values */
const detectedOr = (...values) =>
  select([['', 'Detect'], ...values.map((value) => /** @type {[string, string]} */ ([value, value]))])

/** @param {string} value */
const flag = (value) => el('input', { type: 'checkbox', value })

export function readingOptions() {
  const controls = {
    input_format: detectedOr('parquet', 'csv', 'jsonl', 'arrow'),
    encoding: input({ placeholder: 'UTF-8' }),
    delimiter: input({ placeholder: 'Detect' }),
    header: wholeNumber({ placeholder: 'Its line, or 0' }),
    skip_rows: wholeNumber({ placeholder: '0' }),
    skip_footer: wholeNumber({ placeholder: '0' }),
    null: input({ placeholder: 'A word, or none' }),
    decimal: detectedOr('point', 'comma'),
    date_format: input({ placeholder: 'dmy, mdy, %d/%m/%y' }),
    trim: detectedOr('true', 'false'),
    empty_rows: detectedOr('skip', 'null'),
    unguard: detectedOr('true', 'false'),
  }
  return { element: more('Reading options', controls), options: () => valuesOf(controls) }
}

/** @param {string} fileName */
export function targetOptions(fileName) {
  const stem =
    fileName
      .replace(/\.[^.]*$/, '')
      .match(/[\p{L}\p{N}_]+/gu)
      ?.join('_') ?? ''
  const table = input({ required: true, value: stem })
  const known = el('datalist', { id: 'tables' })
  table.setAttribute('list', known.id)
  const common = {
    mode: select([...MODES.keys()].map((mode) => [mode, mode])),
    keys: input(),
    max_rejects: wholeNumber({ placeholder: '0' }),
  }
  const rare = {
    columns: input({ placeholder: 'a,b' }),
    rename: input({ placeholder: 'old:new,a:b' }),
    round: flag('true'),
    nan: flag('null'),
    nested: flag('tables'),
    allow_empty: flag('true'),
  }
  const effect = el('span')
  const fit = () => {
    effect.textContent = MODES.get(common.mode.value) ?? ''
    common.keys.disabled = !['create', 'upsert'].includes(common.mode.value) && !rare.nested.checked
    rare.allow_empty.disabled = common.mode.value !== 'replace'
  }
  const fields = [
    field('Table', table, 'Its name, or schema.name.'),
    field('Mode', common.mode, effect),
    field('Keys', common.keys, 'Columns, with commas between.'),
    field('Most rejects', common.max_rejects, 'Rows that may be set aside.'),
  ]
  const element = el('div', 'stack', el('div', 'fields', ...fields, known), more('More options', rare))
  let isEdited = false
  element.oninput = () => {
    isEdited = true
    fit()
  }
  fit()

  /**
   * Suggests the tables. Unless the user has chosen, the file goes to the one of its name, or makes it.
   * @param {Table[]} tables
   */
  function suggest(tables) {
    known.replaceChildren(...tables.map(({ table }) => el('option', { value: table })))
    if (isEdited) return
    const [namesake, other] = tables.filter(({ name }) => name.toLowerCase() === stem.toLowerCase())
    table.value = namesake && !other ? namesake.table : stem
    common.mode.value = namesake ? 'append' : 'create'
    fit()
  }
  return { element, suggest, table: () => table.value.trim(), options: () => valuesOf({ ...common, ...rare }) }
}
