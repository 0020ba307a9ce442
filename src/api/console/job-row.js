// One job in the list. It is updated in place, so that a poll takes away neither the focus nor its details.

import { button, el, fill, focusOn, note } from './dom.js'
import { confirmed } from './dialog.js'
import { amountOf, cancelJob, forgetJob, getJob, isOver, saveResult } from './job.js'
import { setPercent } from './progress.js'
import { reportView } from './report.js'
import { Slot } from './slot.js'
import { count, joined, moment, size } from './words.js'

/** @import { Job } from './job.js' */

/** @param {Job} job */
function scanOf({ scan }) {
  if (!scan) return ''
  const { files_scanned, bytes_scanned, files_skipped, bytes_skipped } = scan
  const scanned = `${count(files_scanned, 'file')} (${size(bytes_scanned)})`
  return `Scanned ${scanned}, skipped ${count(files_skipped, 'file')} (${size(bytes_skipped)})`
}

/**
 * @param {Job} job
 * @param {() => void} refresh
 */
export function jobRow({ id, kind, object, created }, refresh) {
  const state = el('span')
  const bar = el('progress', { max: 100, ariaLabel: object })
  const [amount, extra] = [el('span'), el('small')]
  const actions = el('div', 'actions')
  const details = new Slot()
  const title = el(
    'div',
    'what',
    el('strong', '', object),
    el('small', '', joined(kind.replace('_', ' '), moment(new Date(created)))),
  )
  const element = el(
    'li',
    { className: 'job', ariaLabel: object },
    title,
    state,
    el('div', 'amount', amount, bar, extra),
    actions,
    details.element,
  )

  /** @param {() => Promise<unknown>} action */
  const act = (action) => details.run(action, () => void refresh())

  async function forget() {
    const consequence = 'Its record, its links and any file that is kept with it will be deleted.'
    if (await confirmed(`Forget the job for ${object}?`, consequence, 'Forget')) act(() => forgetJob(id))
  }

  function detailsButton() {
    const toggle = button('Details', () => {
      const isOpening = toggle.ariaExpanded !== 'true'
      toggle.ariaExpanded = String(isOpening)
      if (isOpening)
        details.run(
          () => getJob(id),
          (job) => job.import && reportView(job.import),
          note('Loading…'),
        )
      else details.show()
    })
    toggle.ariaExpanded = 'false'
    return toggle
  }

  /** @param {Job} job */
  function buttonsFor(job) {
    if (!isOver(job)) return [button('Cancel', () => act(() => cancelJob(id)))]
    const hasDetails = job.import || !['done', 'cancelled'].includes(job.state)
    return [
      job.download_url && !job.import && button('Download', () => act(() => saveResult(id))),
      hasDetails && detailsButton(),
      button('Forget', forget, 'quiet'),
    ]
  }

  /** @param {Job} job */
  function update(job) {
    amount.textContent = joined(!isOver(job) && job.percent !== null && `${job.percent}%`, amountOf(job))
    extra.textContent = joined(job.path, scanOf(job))
    bar.hidden = isOver(job)
    setPercent(bar, job.percent)
    if (state.textContent === job.state) return
    state.textContent = job.state
    state.className = `state ${job.state}`
    if (isOver(job) || !actions.hasChildNodes()) fill(actions, ...buttonsFor(job))
  }

  function remove() {
    if (element.parentElement && element.contains(document.activeElement)) focusOn(element.parentElement)
    element.remove()
  }
  return { element, update, remove }
}
