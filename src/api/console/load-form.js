// One file's page: what it holds, where it goes, the dry run and the load.

import { route, tablePath, upload } from './api.js'
import { listTables } from './catalog.js'
import { curlBox, curlLine } from './curl.js'
import { confirmed } from './dialog.js'
import { button, card, el, focusOn, note } from './dom.js'
import { factsOf, inspectionView, readInspection } from './inspection.js'
import { startLoad } from './load-job.js'
import { readingOptions, targetOptions } from './load-options.js'
import { detailsOf } from './problem.js'
import { progress } from './progress.js'
import { reportView } from './report.js'
import { session } from './session.js'
import { Slot } from './slot.js'
import { count, joined, size } from './words.js'

/** @import { Options } from './api.js' */
/** @import { Plan } from './load-job.js' */

// Each step sends the file again, so only a small one gets its dry run unasked.
const SMALL_FILE = 64e6
// The rows from which the chart of a text file is estimated.
const SAMPLE_ROWS = '1000'

export class LoadForm {
  #file
  #reading = readingOptions()
  #target
  #facts = note('')
  #contents = new Slot()
  #outcome = new Slot()
  #curl = curlBox(() => this.#form.reportValidity())
  #loader = button('Load', () => this.#load(), 'primary')
  #readingFields
  #targetFields
  #form
  #closing = new AbortController()
  /** @type {Plan | undefined} */
  #plan

  /** @param {File} file */
  constructor(file) {
    this.#file = file
    this.#target = targetOptions(file.name)
    this.#reading.element.append(el('button', 'small', 'Read again'))
    this.#readingFields = el('fieldset', 'card', this.#reading.element)
    const reading = el('form', '', this.#readingFields)

    const actions = el('div', 'actions', el('button', '', 'Dry run'), this.#loader, ...this.#curl.controls)
    this.#targetFields = el('fieldset', 'stack', this.#target.element, actions)
    this.#form = el('form', '', card('Destination', this.#targetFields, this.#outcome.element, this.#curl.code))
    this.heading = el('div', 'heading', el('h1', '', file.name), this.#facts)
    this.element = el('div', 'stack', this.heading, this.#contents.element, reading, this.#form)

    this.element.oninput = () => this.#dropPlan()
    this.element.onsubmit = (event) => {
      event.preventDefault()
      const [slot, step] =
        event.target === reading ? [this.#contents, this.#inspect()] : [this.#outcome, this.#dryRun()]
      step.then(() => slot.element.scrollIntoView({ block: 'nearest' }))
    }
    const { signal } = this.#closing
    session.events.addEventListener('database', () => this.#suggestTables(), { signal })
    this.#dropPlan()
    this.#inspect(this.#suggestTables())
  }

  get isLoading() {
    return this.#targetFields.disabled
  }

  close() {
    this.#closing.abort()
    this.#contents.show()
    this.#outcome.show()
  }

  /** @param {Options} [extra] */
  #url(extra) {
    const options = { db: session.database, ...this.#target.options(), ...this.#reading.options(), ...extra }
    return route(tablePath(this.#target.table()), options)
  }

  /** @param {Plan} [plan] */
  #setPlan(plan) {
    this.#plan = plan
    this.#loader.disabled = !plan
  }

  /** Only what the last dry run tried can be loaded. */
  #dropPlan() {
    this.#setPlan()
    if (this.isLoading) return
    this.#outcome.show(
      note('Start with a dry run. It matches the columns and checks every value, and changes nothing.'),
    )
    this.#curl.show(curlLine(this.#url(), '--fail-with-body', '-g', '-X', 'POST', '-T', `./${this.#file.name}`))
  }

  async #suggestTables() {
    this.#dropPlan()
    const [url, database] = [this.#url(), session.database]
    // A token that may write but not read lists no tables, and its user types the name.
    const tables = await listTables(this.#closing.signal).catch(() => undefined)
    if (!tables || database !== session.database) return
    this.#target.suggest(tables)
    if (url !== this.#url()) this.#dropPlan()
  }

  /**
   * Sends the file, and shows the progress and then the answer.
   * @param {Slot} slot
   * @param {string} label
   * @param {string} url
   * @param {(answer: string) => HTMLElement} draw
   */
  #send(slot, label, url, draw) {
    const bar = progress(label, () => slot.show(note('Cancelled.')))
    /** @param {number} bytes */
    const onSent = (bytes) => bar.showSent(bytes, this.#file)
    return slot.run((signal) => upload(url, this.#file, { signal, onSent }), draw, bar.element)
  }

  /** @param {Promise<void>} [suggesting] */
  async #inspect(suggesting) {
    let isRead = false
    this.#facts.textContent = size(this.#file.size)
    await this.#send(
      this.#contents,
      'Inspecting',
      route('inspect', { db: session.database, limit: SAMPLE_ROWS, ...this.#reading.options() }),
      (answer) => {
        const inspection = readInspection(answer)
        this.#facts.textContent = joined(size(this.#file.size), factsOf(inspection))
        isRead = true
        return inspectionView(inspection)
      },
    )
    await suggesting
    const isWanted = isRead && !this.#plan && !this.isLoading && !this.#closing.signal.aborted
    if (isWanted && this.#file.size <= SMALL_FILE && this.#form.checkValidity()) this.#dryRun()
  }

  #dryRun() {
    const url = this.#url()
    this.#setPlan()
    return this.#send(this.#outcome, 'Dry run', this.#url({ dry_run: 'true' }), (answer) => {
      const dryRun = JSON.parse(answer)
      this.#setPlan({ url, file: this.#file, dryRun })
      return reportView(dryRun)
    })
  }

  async #load() {
    const plan = this.#plan
    if (!plan || (plan.dryRun.mode === 'replace' && !(await mayReplace(plan)))) return
    const { element, outcome } = startLoad(plan)
    this.#setLoading(true)
    const showing = this.#outcome.run(
      () => outcome,
      (report) => (report ? reportView(report) : note('The load was cancelled, and changed nothing.')),
      element,
    )
    focusOn(this.#outcome.element)
    // A load that did not end well can be tried again under its key, unless the commit may have taken effect.
    const isSpent = await outcome.then(Boolean, (error) => detailsOf(error).code === 'outcome_unknown')
    await showing
    this.#setLoading(false)
    if (!isSpent) return
    this.#setPlan()
    session.events.dispatchEvent(new Event('loaded'))
  }

  /** @param {boolean} isLoading */
  #setLoading(isLoading) {
    this.#readingFields.disabled = this.#targetFields.disabled = isLoading
    window.onbeforeunload = isLoading ? (event) => event.preventDefault() : null
  }
}

/** @param {Plan} plan */
function mayReplace({ file, dryRun: { table, rows } }) {
  const place = session.database ? `${table} in ${session.database}` : table
  const replacement = `${count(rows, 'row')} from ${file.name}`
  const consequence = `Every row of ${place} will be deleted, and ${replacement} loaded instead. This cannot be undone.`
  return confirmed(`Replace ${table}?`, consequence, 'Replace')
}
