// One source's page: its columns, which rows, what file, and a preview.

import { columnPicker } from './column-picker.js'
import { criteria } from './criteria.js'
import { curlBox } from './curl.js'
import { button, card, el, field, note, wholeNumber } from './dom.js'
import { exportCurl, jobRequest } from './export-request.js'
import { fileOptions } from './file-options.js'
import { grid } from './grid.js'
import { preview } from './preview.js'
import { Slot, pause } from './slot.js'
import { count } from './words.js'

/** @import { Downloads } from './downloads.js' */
/** @import { Column } from './grid.js' */
/** @import { Preview } from './preview.js' */
/** @import { Source } from './sources.js' */

const TYPING_PAUSE = 250
const NO_COLUMN = 'Pick at least one column.'

export class ExportForm {
  #source
  #picker = columnPicker([])
  #criteria
  #limit = wholeNumber({ placeholder: 'All rows' })
  #file = fileOptions()
  #curl = curlBox(() => this.#isComplete())
  #columns = new Slot()
  #preview = new Slot()
  /** @type {Preview | undefined} a query's last result, from which columns are picked without running it again */
  #result

  /**
   * @param {Source} source
   * @param {Column[] | undefined} columns a table's
   * @param {Downloads} downloads
   */
  constructor(source, columns, downloads) {
    this.#source = source
    this.#criteria = columns && criteria(columns)
    const download = () =>
      this.#isComplete() && downloads.start(source.title, jobRequest(source.subject(), this.#options()))

    const query = source.editor && card('Query', source.editor, el('div', 'actions', el('button', 'primary', 'Run')))
    const picking = card('Columns', this.#columns.element)
    const rows = card(
      'Rows',
      this.#criteria?.filters,
      el('div', 'fields', ...(this.#criteria?.fields ?? []), field('Limit', this.#limit)),
    )
    const actions = el('div', 'actions', button('Download', download, 'primary'), ...this.#curl.controls)
    const file = card('File', el('div', 'fields', ...this.#file.fields), actions, downloads.element, this.#curl.code)
    const choices = el('div', 'pair', picking, el('div', 'stack', rows, file))
    const result = card('Preview', this.#preview.element)
    this.element = el('form', 'stack', ...(query ? [query, result, choices] : [choices, result]))

    if (query) query.oninput = () => this.#awaitRun()
    picking.oninput = rows.oninput = () => (columns ? this.#fetchPreview(TYPING_PAUSE) : this.#redraw())
    this.element.oninput = () => this.#showCurl()
    this.element.onsubmit = (event) => {
      event.preventDefault()
      this.#fetchPreview()
    }

    if (columns) this.#offer(columns)
    else this.#awaitRun()
    if (source.runsAtOnce) this.#fetchPreview()
    this.#showCurl()
  }

  /** Stops any preview, which would otherwise keep the database busy. */
  close() {
    this.#preview.show()
  }

  #options() {
    return { ...this.#selection(), ...this.#file.options() }
  }

  #selection() {
    return {
      db: this.#source.db,
      columns: this.#picker.option(),
      ...this.#criteria?.options(),
      limit: this.#limit.value,
    }
  }

  #isComplete() {
    if (this.#picker.isEmpty()) this.#columns.element.querySelector('button')?.focus()
    return !this.#picker.isEmpty() && this.element.reportValidity()
  }

  #showCurl() {
    const line = exportCurl(this.#source.subject(), this.#options(), this.#file.extension())
    this.#curl.show(this.#picker.isEmpty() ? `# ${NO_COLUMN}` : line)
  }

  /** @param {Column[]} columns */
  #offer(columns) {
    this.#picker = columnPicker(columns, this.#picker.leftOut())
    this.#columns.show(this.#picker.element)
    this.#showCurl()
  }

  /** The query has changed. Other SQL may have other columns, but other parameters do not. */
  #awaitRun() {
    if (!this.#picker.chosen().length || 'sql' in this.#source.subject()) {
      this.#picker = columnPicker([])
      this.#columns.show(note('Run the query to see its columns.'))
    }
    this.#result = undefined
    this.#preview.show(note('Run the query to see its first rows.'))
  }

  #fetchPreview(delay = 0) {
    const isTable = Boolean(this.#criteria)
    if (isTable && this.#picker.isEmpty()) return this.#preview.show(note(NO_COLUMN))
    if (this.element.querySelector(':invalid'))
      return this.#preview.show(note('Give each filter a value, and the limit a whole number.'))
    const [subject, options] = [this.#source.subject(), isTable ? this.#selection() : { db: this.#source.db }]
    /** @param {Preview} found */
    const draw = (found) => {
      if (found.columns) this.#offer(found.columns)
      this.#result = found
      return this.#rows(found)
    }
    const stop = button('Stop', () => this.#preview.show(note('Stopped.')), 'small')
    const waiting = !delay && el('div', 'actions', note('Loading…'), stop)
    this.#result = undefined
    this.#preview.run((signal) => pause(delay).then(() => preview(subject, options, signal)), draw, waiting)
  }

  #redraw() {
    if (this.#result) this.#preview.show(this.#rows(this.#result))
  }

  /** @param {Preview} found */
  #rows({ rows, hasMore }) {
    if (this.#picker.isEmpty()) return note(NO_COLUMN)
    if (hasMore && !rows.length) return note('The first row is too large to show. Leave out its large columns.')
    const limit = this.#limit.value && this.#limit.validity.valid ? Number(this.#limit.value) : Infinity
    const shown = rows.slice(0, limit)
    const summary = `${hasMore && limit > shown.length ? 'The first ' : ''}${count(shown.length, 'row')}`
    return grid('Preview', this.#picker.chosen(), shown, summary)
  }
}
