// Reads rows of JSON and keeps each value's own spelling. JSON.parse would round numbers to doubles.

/** @typedef {Map<string, string>} Row each column's value, still as JSON */

/**
 * The parts of an array or an object: its elements, or its keys and values in turn.
 * @param {string} json
 */
export function parts(json) {
  const found = []
  let depth = 0
  let start = 0
  for (let at = 0; at < json.length; at++) {
    const char = json[at]
    if (char === '"') {
      for (at++; at < json.length && json[at] !== '"'; at++) if (json[at] === '\\') at++
    } else if (char === '{' || char === '[') {
      if (++depth === 1) start = at + 1
    } else if (char === '}' || char === ']' ? --depth === 0 : depth === 1 && (char === ',' || char === ':')) {
      found.push(json.slice(start, at).trim())
      start = at + 1
    }
  }
  return found.filter(Boolean)
}

/**
 * @param {string} json an object
 * @returns {Row}
 */
export function members(json) {
  const all = parts(json)
  const row = new Map()
  for (let at = 0; at < all.length; at += 2) row.set(JSON.parse(all[at]), all[at + 1])
  return row
}

/**
 * A string's content, or any other value as it is spelled.
 * @param {string} json
 * @returns {string}
 */
export const textOf = (json) => (json.startsWith('"') ? JSON.parse(json) : json)
