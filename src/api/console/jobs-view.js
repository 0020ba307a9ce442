// The Jobs view: the caller's jobs, polled while they are in sight.

import { el, note } from './dom.js'
import { isOver, listJobs } from './job.js'
import { jobRow } from './job-row.js'
import { Slot } from './slot.js'

/** @import { Job } from './job.js' */

const [BUSY_POLL, IDLE_POLL] = [1000, 4000]

export function jobsView() {
  const list = el('ul', { className: 'jobs', ariaLabel: 'Jobs' })
  const status = new Slot()
  /** @type {Map<string, ReturnType<typeof jobRow>>} */
  const rows = new Map()
  let [isWatched, wait, timer] = [false, IDLE_POLL, 0]

  /** @param {Job[]} jobs */
  function draw(jobs) {
    const listed = new Set(jobs.map(({ id }) => id))
    for (const [id, row] of rows) if (!listed.has(id) && rows.delete(id)) row.remove()
    // The service lists them by their last sign of life, in which order running jobs would keep changing places.
    jobs.sort((a, b) => Date.parse(b.created) - Date.parse(a.created) || a.id.localeCompare(b.id))
    jobs.forEach((job, at) => {
      const row = rows.get(job.id) ?? jobRow(job, refresh)
      rows.set(job.id, row)
      row.update(job)
      if (list.children[at] !== row.element) list.insertBefore(row.element, list.children[at] ?? null)
    })
    wait = jobs.every(isOver) ? IDLE_POLL : BUSY_POLL
    return !jobs.length && el('div', 'empty', note('There are no jobs. A download or a load starts one.'))
  }

  async function refresh() {
    clearTimeout(timer)
    if (!isWatched || document.hidden) return
    await status.run(listJobs, draw)
    clearTimeout(timer)
    timer = setTimeout(refresh, wait)
  }
  document.addEventListener('visibilitychange', refresh)

  const heading = el(
    'div',
    'heading',
    el('h1', '', 'Jobs'),
    note('Those of this token’s caller and scopes, newest first.'),
  )
  status.element.classList.add('steady')
  return {
    element: el('div', 'page narrow', heading, status.element, list),
    /** @param {boolean} isInSight */
    watch(isInSight) {
      isWatched = isInSight
      refresh()
    },
  }
}
