// The Export view: the catalog, beside the source that is open.

import { catalog } from './catalog.js'
import { button, el, fill, focusOn, note } from './dom.js'
import { Downloads } from './downloads.js'
import { ExportForm } from './export-form.js'
import { session } from './session.js'
import { Slot } from './slot.js'
import { querySource, sqlSource, tableSource } from './sources.js'

/** @import { Source } from './sources.js' */

export function exportView() {
  const heading = el('div', 'heading')
  const page = new Slot()
  const downloads = new Downloads()
  /** @type {ExportForm | undefined} */
  let form

  /** @param {Source} source */
  function open(source) {
    form?.close()
    downloads.clearFinished()
    fill(heading, el('h1', '', source.title), note(source.about))
    focusOn(heading)
    page.run(
      async (signal) => source.describe?.(signal),
      (schema) => (form = new ExportForm(source, schema?.columns, downloads)).element,
      note('Loading…'),
    )
  }

  const sources = catalog((entry) => open('table' in entry ? tableSource(entry) : querySource(entry)))
  const writeSql = button('Write SQL', () => {
    sources.unselect()
    open(sqlSource())
  })

  function startOver() {
    form?.close()
    fill(heading)
    page.show(el('div', 'empty', el('h1', '', 'Export'), note('Pick a table or a named query, or write SQL.')))
    sources.unselect()
    sources.refresh()
  }
  startOver()
  session.events.addEventListener('database', startOver)
  session.events.addEventListener('token', sources.refresh)
  session.events.addEventListener('loaded', sources.refresh)

  const side = el('aside', { ariaLabel: 'Catalog' }, el('div', 'tools', writeSql, sources.search), sources.list)
  return el('div', 'export', side, el('div', 'page', heading, page.element))
}
