// The choice of database, where the token may use several.

import { json, route } from './api.js'
import { fill, select } from './dom.js'
import { session } from './session.js'

/**
 * Offers the token's databases, and keeps the chosen one if it is among them.
 * @param {HTMLElement} place
 */
export async function offerDatabases(place) {
  /** @type {{databases: {name: string, is_default: boolean}[]}} */
  const { databases } = await json(route('databases')).catch(() => ({ databases: [] }))
  const values = databases.map(({ name, is_default }) => (is_default ? '' : name))
  const choice = select(
    databases.map(({ name }, at) => [values[at], name]),
    { ariaLabel: 'Database' },
  )
  choice.value = [session.database, ''].find((value) => values.includes(value)) ?? values[0]
  choice.onchange = () => choose(choice.value)
  fill(place, databases.length > 1 && choice)
  choose(choice.value)
}

/** @param {string} database */
function choose(database) {
  if (database === session.database) return
  session.database = database
  session.events.dispatchEvent(new Event('database'))
}
