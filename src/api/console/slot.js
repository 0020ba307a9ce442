// A part of the page that shows the outcome of its latest task. An earlier task is aborted, and never shown.

import { el, fill } from './dom.js'
import { problemView } from './problem.js'

/** @import { Child } from './dom.js' */

export class Slot {
  element = el('div', 'slot')
  #latest = new AbortController()

  /** @param {Child[]} children */
  show(...children) {
    this.#latest.abort()
    this.element.ariaBusy = null
    fill(this.element, ...children)
  }

  /**
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} task
   * @param {(result: T) => Child} draw called only if the task is still the latest
   * @param {Child} [waiting] shown meanwhile. Without it, what is there is dimmed.
   */
  async run(task, draw, waiting) {
    if (waiting) this.show(waiting)
    else this.element.ariaBusy = 'true'
    this.#latest.abort()
    const { signal } = (this.#latest = new AbortController())
    try {
      const result = await task(signal)
      if (!signal.aborted) this.show(draw(result))
    } catch (error) {
      if (!signal.aborted) this.show(problemView(error))
    }
  }
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds))
