// The searchable list of tables, views and named queries.

import { json, route } from './api.js'
import { button, el, fill, input, note } from './dom.js'
import { problemView } from './problem.js'
import { rove } from './roving.js'
import { session } from './session.js'
import { Slot } from './slot.js'
import { digits } from './words.js'

/** @typedef {{table: string, schema?: string, name: string, kind: string, estimated_rows?: number}} Table */
/** @typedef {{name: string, sql_type: string, required: boolean, default?: string, description?: string}} Parameter */
/** @typedef {{name: string, description?: string, params: Parameter[]}} Query */

const PAGE = 200
const compact = new Intl.NumberFormat('en-US', { notation: 'compact' })

/** @param {Table | Query} entry */
export const titleOf = (entry) => ('table' in entry && entry.schema ? `${entry.schema}.${entry.name}` : entry.name)

/** @param {Table | Query} entry */
function asideOf(entry) {
  if (!('table' in entry)) return ''
  return typeof entry.estimated_rows === 'number' ? compact.format(entry.estimated_rows) : entry.kind
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Table[]>}
 */
export const listTables = async (signal) => (await json(route('tables', { db: session.database }), { signal })).tables

/** @param {(entry: Table | Query) => void} open */
export function catalog(open) {
  const search = input({ type: 'search', placeholder: 'Search', ariaLabel: 'Search tables and queries' })
  const list = el('div', 'entries')
  const slot = new Slot()
  const resetStop = rove(list, 'button')
  /** @type {[heading: string, entries: (Table | Query)[]][]} */
  let groups = []
  let [shown, current] = [PAGE, '']

  /** @param {Table | Query} entry */
  const keyOf = (entry) => ('table' in entry ? `table ${entry.table}` : `query ${entry.name}`)

  /** @param {Table | Query} entry */
  function entryButton(entry) {
    const item = el('button', 'entry', el('bdi', '', titleOf(entry)), el('small', '', asideOf(entry)))
    item.ariaCurrent = keyOf(entry) === current ? 'true' : null
    item.onclick = () => {
      unselect()
      current = keyOf(entry)
      item.ariaCurrent = 'true'
      open(entry)
    }
    return item
  }

  function unselect() {
    current = ''
    list.querySelector('[aria-current]')?.removeAttribute('aria-current')
  }

  /** @param {number} group */
  function showMore(group) {
    const first = shown
    shown += PAGE
    draw()
    list.children[group].querySelectorAll('button')[first].focus()
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/)
    /** @param {Table | Query} entry */
    const matches = (entry) => {
      const text = `${titleOf(entry)} ${'table' in entry ? entry.table : (entry.description ?? '')}`.toLowerCase()
      return words.every((word) => text.includes(word))
    }
    const sections = groups
      .map(([heading, entries]) => ({ heading, found: entries.filter(matches) }))
      .filter(({ found }) => found.length)
      .map(({ heading, found }, group) =>
        el(
          'div',
          { role: 'group', ariaLabel: heading },
          el('h2', '', heading, el('small', '', digits(found.length))),
          ...found.slice(0, shown).map(entryButton),
          found.length > shown && button('Show more', () => showMore(group), 'entry more'),
        ),
      )
    fill(
      list,
      ...sections,
      !sections.length && note(search.value ? 'Nothing matches.' : 'There are no tables to read.'),
    )
    resetStop()
  }

  function refresh() {
    /** @param {AbortSignal} signal */
    const fetchBoth = (signal) => Promise.allSettled([json(route('queries'), { signal }), listTables(signal)])
    // Named queries may run on another database, so they are listed even if this one is down.
    slot.run(fetchBoth, ([queries, tables]) => {
      groups = [
        ['Named queries', queries.status === 'fulfilled' ? queries.value.queries : []],
        ['Tables', tables.status === 'fulfilled' ? tables.value : []],
      ]
      draw()
      const failed = [tables, queries].find((outcome) => outcome.status === 'rejected')
      if (!failed) return list
      const hasEntries = groups.some(([, entries]) => entries.length)
      return el('div', 'stack', problemView(failed.reason), button('Try again', refresh), hasEntries && list)
    })
  }

  search.oninput = () => {
    shown = PAGE
    draw()
  }
  search.onkeydown = (event) => {
    const first = list.querySelector('button')
    if (event.key === 'Enter') first?.click()
    else if (event.key === 'ArrowDown') first?.focus()
    else return
    event.preventDefault()
  }
  slot.show(note('Loading…'))
  return { search, list: slot.element, refresh, unselect }
}
