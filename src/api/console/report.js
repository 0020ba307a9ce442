// Shows the answer of a load or a dry run: how the columns matched, and the rows that were set aside.

import { button, el, note, table } from './dom.js'
import { saveResult } from './job.js'
import { Slot } from './slot.js'
import { count, digits, joined } from './words.js'

/** @typedef {{file_column: string, column: string, sql_type: string}} Matched */

/**
 * @typedef {object} Loaded
 * @property {string} table
 * @property {number} rows
 * @property {Matched[]} columns
 * @property {{file_column: string, reason: string}[]} skipped
 * @property {{column: string, filled_with: string}[]} missing
 */

/**
 * @typedef {object} Outcome
 * @property {string} mode
 * @property {boolean} dry_run
 * @property {number} [inserted]
 * @property {number} [updated]
 * @property {string} [ddl]
 * @property {Loaded[]} [children]
 * @property {number} [rejected]
 * @property {{row: number, column: string, reason: string}[]} [rejects]
 * @property {string} [rejects_url]
 */

/** @typedef {Loaded & Outcome} Report */

/** @param {Loaded} loaded */
function matching({ table: name, columns, skipped, missing }) {
  return table(
    `Matching of ${name}`,
    ['In the file', `In ${name}`, 'SQL type'],
    [
      ...columns.map(({ file_column, column, sql_type }) => [file_column, column, el('td', 'type', sql_type)]),
      ...skipped.map(({ file_column, reason }) => [file_column, el('td', 'note', `Skipped: ${reason}`), '']),
      ...missing.map(({ column, filled_with }) => [el('td', 'note', `Missing: new rows get ${filled_with}`), column, '']),
    ],
  )
}

/** @param {Report} report */
function rejectsView({ rejected = 0, rejects = [], rejects_url, dry_run }) {
  const id = rejects_url?.match(/\/jobs\/(\w+)\/result/)?.[1]
  const saving = new Slot()
  const rows = rejects.map(({ row, column, reason }) => [
    el('td', 'number', digits(row)),
    column,
    el('td', 'prose', reason),
  ])
  return el(
    'div',
    'stack',
    el('p', 'warning', `${count(rejected, 'row')} ${dry_run ? 'would be ' : ''}rejected.`),
    table('Rejects', [el('th', 'number', 'Row'), 'Column', 'Reason'], rows),
    id &&
      el(
        'div',
        'actions',
        button(
          'Download rejects',
          () =>
            saving.run(
              () => saveResult(id),
              () => null,
            ),
          'small',
        ),
        note('All of them, as Parquet.'),
      ),
    saving.element,
  )
}

/** @param {Report} report */
export function reportView(report) {
  const { table: name, rows, mode, dry_run, inserted, updated, ddl, children = [] } = report
  const summary = joined(
    dry_run ? `Dry run: ${count(rows, 'row')} would load into ${name}` : `Loaded ${count(rows, 'row')} into ${name}`,
    mode,
    typeof inserted === 'number' && `${digits(inserted)} inserted, ${digits(updated ?? 0)} updated`,
    ...children.map((child) => `${count(child.rows, 'row')} into ${child.table}`),
  )
  return el(
    'div',
    'stack',
    el('p', { className: dry_run ? 'info' : 'success', role: 'status' }, summary),
    Boolean(report.rejected) && rejectsView(report),
    ...[report, ...children].map(matching),
    ddl && el('details', '', el('summary', '', 'CREATE TABLE'), el('pre', { tabIndex: 0 }, ddl)),
  )
}
