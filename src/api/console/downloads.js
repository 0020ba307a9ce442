// Exports that run as jobs, and are saved when they are done. They go on while the user looks elsewhere.

import { json, route } from './api.js'
import { button, el, fill, note } from './dom.js'
import { amountOf, cancelJob, follow, progressOf, saveResult } from './job.js'
import { detailsOf, problemView } from './problem.js'
import { progress } from './progress.js'

/** @import { Job } from './job.js' */

export class Downloads {
  element = el('div', 'stack')

  clearFinished() {
    this.element.querySelectorAll('.finished').forEach((entry) => entry.remove())
  }

  /**
   * @param {string} title
   * @param {object} request
   */
  async start(title, request) {
    this.clearFinished()
    /** @type {Promise<Job>} */
    const started = json(route('jobs'), { body: request })
    /** @param {unknown} error */
    const complain = (error) => entry.append(problemView(error))
    const bar = progress(title, () => started.then(({ id }) => cancelJob(id)).catch(complain))
    const entry = el('div', 'stack', bar.element)
    this.element.prepend(entry)
    try {
      const job = await follow(await started, (job) => bar.show(progressOf(job), job.percent))
      await saveResult(job.id)
      const summary = el(
        'div',
        { role: 'status' },
        el('strong', '', `${title} is ready`),
        el('span', 'note', amountOf(job)),
      )
      const again = button('Save again', () => saveResult(job.id).catch(complain), 'small')
      fill(entry, el('div', 'progress', summary, again, el('progress', { max: 100, value: 100, ariaLabel: title })))
    } catch (error) {
      fill(
        entry,
        detailsOf(error).code === 'job_cancelled' ? note(`The export of ${title} was cancelled.`) : problemView(error),
      )
    }
    entry.classList.add('finished')
  }
}
