// What can be exported: a table, a named query or the user's own SQL.

import { given, json, route, tablePath } from './api.js'
import { titleOf } from './catalog.js'
import { el, field, input } from './dom.js'
import { session } from './session.js'
import { count, joined } from './words.js'

/** @import { Query, Table } from './catalog.js' */
/** @import { Subject } from './export-request.js' */
/** @import { Column } from './grid.js' */

/**
 * @typedef {object} Source
 * @property {string} title
 * @property {string} about
 * @property {string} db
 * @property {() => Subject} subject
 * @property {(signal: AbortSignal) => Promise<{columns: Column[]}>} [describe] only a table's are known before its rows
 * @property {HTMLElement} [editor] what a query needs before it can run
 * @property {boolean} runsAtOnce
 */

/**
 * @param {Table} entry
 * @returns {Source}
 */
export function tableSource(entry) {
  const { table, kind, estimated_rows: rows } = entry
  const db = session.database
  return {
    title: titleOf(entry),
    about: joined(kind === 'view' ? 'View' : 'Table', typeof rows === 'number' && `about ${count(rows, 'row')}`),
    db,
    subject: () => ({ table }),
    describe: (signal) => json(route(`${tablePath(table)}/schema`, { db }), { signal }),
    runsAtOnce: true,
  }
}

/**
 * @param {Query} query
 * @returns {Source}
 */
export function querySource({ name, description, params }) {
  const inputs = params.map(({ required, default: value }) =>
    input({ required, placeholder: required ? '' : (value ?? 'NULL') }),
  )
  const fields = params.map(({ name, sql_type, required, description }, at) =>
    field(name, inputs[at], joined(sql_type, required && 'required', description)),
  )
  const values = () => given(Object.fromEntries(params.map(({ name }, at) => [name, inputs[at].value])))
  return {
    title: name,
    about: joined('Named query', description),
    db: '',
    subject: () => ({ query: name, params: values() }),
    editor: el('div', 'fields', ...fields),
    runsAtOnce: !params.some(({ required }) => required),
  }
}

// One box for the page, so that its SQL outlasts a look at a table.
const sql = el('textarea', { ariaLabel: 'SQL', rows: 6, required: true, spellcheck: false, autocapitalize: 'off' })
sql.placeholder = 'SELECT …'
sql.onkeydown = (event) => {
  if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) sql.form?.requestSubmit()
}

/** @returns {Source} */
export const sqlSource = () => ({
  title: 'SQL',
  about: 'A batch that returns one result. Ctrl+Enter runs it.',
  db: session.database,
  subject: () => ({ sql: sql.value }),
  editor: sql,
  runsAtOnce: false,
})
