// The API's errors, and how they are shown.

import { el } from './dom.js'
import { digits, joined } from './words.js'

/**
 * @typedef {object} Details
 * @property {string} detail
 * @property {string} [hint]
 * @property {number} [status]
 * @property {string} [code] only if parqway itself answered
 * @property {string | null} [request_id]
 * @property {number} [row]
 * @property {string} [column]
 */

export class Problem extends Error {
  /** @param {Details} details */
  constructor(details) {
    super(details.detail)
    this.details = details
  }

  /**
   * @param {number} status
   * @param {string} body
   * @param {string | null} requestId
   */
  static of(status, body, requestId) {
    try {
      const details = JSON.parse(body)
      if (typeof details.detail === 'string') return new Problem(details)
    } catch {
      // A proxy's error page is not JSON.
    }
    const hint = 'The answer is not one of parqway’s, so it may be a proxy’s.'
    return new Problem({ status, detail: `the request failed with status ${status}`, hint, request_id: requestId })
  }

  static disconnected() {
    const hint = 'Check that the service is running, and try again. If it broke off an answer, its log says why.'
    return new Problem({ detail: 'the connection to the service failed', hint })
  }
}

/** The browser could not read a file, and so sent none. */
export class UnreadableFile extends Problem {
  constructor() {
    super({ detail: 'the file has changed or cannot be read', hint: 'Choose it again.' })
  }
}

/**
 * @param {unknown} error
 * @returns {Details}
 */
export const detailsOf = (error) => (error instanceof Problem ? error.details : { detail: String(error) })

/** @param {unknown} error */
export function problemView(error) {
  const { detail, hint, status, code, request_id, row, column } = detailsOf(error)
  const facts = joined(
    typeof row === 'number' && `Row ${digits(row)}`,
    column && `Column ${column}`,
    code && `${status} ${code}`,
    request_id && `Request ${request_id}`,
  )
  return el(
    'div',
    { className: 'problem', role: 'alert' },
    el('strong', '', detail),
    hint && el('p', '', hint),
    facts && el('small', '', facts),
  )
}
