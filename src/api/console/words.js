// Counts, sizes and times as people read them. Values of data never pass through here.

/** @param {number} number */
export const digits = (number) => number.toLocaleString('en-US')

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${digits(number)} ${noun}${number === 1 ? '' : 's'}`

/** @param {number} bytes */
export function size(bytes) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB']
  const power = units.findIndex((_, power) => bytes < 999.95 * 1000 ** power || power === units.length - 1)
  return `${(bytes / 1000 ** power).toFixed(power && 1)}\u00a0${units[power]}`
}

/** @param {Date} date */
export function moment(date) {
  const isToday = date.toDateString() === new Date().toDateString()
  return date.toLocaleString([], isToday ? { timeStyle: 'medium' } : { dateStyle: 'medium', timeStyle: 'short' })
}

/** @param {(string | false | null | undefined)[]} facts */
export const joined = (...facts) => facts.filter(Boolean).join(' · ')
