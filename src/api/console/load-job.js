// Loads a file as a job, with progress: first the bytes that are sent, then the rows that are loaded.

import { upload } from './api.js'
import { cancelJob, follow, getJob, isOver, listJobs, progressOf } from './job.js'
import { Problem, UnreadableFile, detailsOf } from './problem.js'
import { progress } from './progress.js'
import { pause } from './slot.js'

/** @import { Report } from './report.js' */

/**
 * A load whose dry run has passed.
 * @typedef {object} Plan
 * @property {string} url
 * @property {File} file
 * @property {Report} dryRun
 * @property {Attempt} [attempt]
 */

/**
 * @typedef {object} Attempt
 * @property {string} key makes the load a job, and makes a second try load nothing twice
 * @property {Set<string>} earlier the ids of the jobs that were there before it
 */

const POLL = 500
const LOST_HINT = 'The load may have gone on. Press Load again to learn how it ended: it will not load twice.'

/** @param {AbortSignal} signal */
async function firstAttempt(signal) {
  const earlier = new Set((await listJobs(signal)).map(({ id }) => id))
  return { key: crypto.getRandomValues(new Uint32Array(4)).join('-'), earlier }
}

/**
 * A direct import does not give its job's id, so these are the new jobs that could be it.
 * @param {Plan} plan
 */
async function candidates({ file, dryRun: { table, mode }, attempt }) {
  return (await listJobs())
    .filter(({ id, state }) => attempt && !attempt.earlier.has(id) && !['failed', 'cancelled', 'lost'].includes(state))
    .filter(
      ({ kind, object, bytes }) =>
        kind === 'import' && object === `${table} (${mode})` && [0, file.size].includes(bytes),
    )
}

/**
 * An upload's last bytes may have left just before it was aborted, and then the load has begun.
 * @param {Plan} plan
 */
async function afterAbort(plan) {
  await pause(POLL)
  const [job, rival] = await candidates(plan)
  if (!job) return null
  if (rival) throw new Problem({ detail: 'the upload was stopped', hint: LOST_HINT })
  await cancelJob(job.id)
  return (await follow(await getJob(job.id), () => {})).import
}

/**
 * @param {Plan} plan
 * @returns {{element: HTMLElement, outcome: Promise<Report | null>}} null if it was cancelled
 */
export function startLoad(plan) {
  const { url, file } = plan
  const sending = new AbortController()
  let [isSent, isAnswered, isCancelling] = [false, false, false]
  const bar = progress(`Loading ${file.name}`, () => {
    isCancelling = true
    bar.show('Cancelling…')
    // Once the upload is whole, the load goes on without its request, and only its job can be cancelled.
    if (!isSent) sending.abort()
  })

  /** @param {number} bytes */
  function onSent(bytes) {
    isSent = bytes === file.size
    if (!isCancelling) bar.showSent(bytes, file)
  }

  async function look() {
    const [job, rival] = await candidates(plan)
    if (rival) bar.show('Several loads of this table have begun. Watch or cancel them under Jobs.')
    else if (job && isCancelling) await cancelJob(job.id)
    else if (job && !isOver(job)) bar.show(progressOf(job), job.percent)
  }

  async function watch() {
    while (!isAnswered) {
      // The load's own answer settles its outcome, so a failed look at it costs only progress.
      if (isSent) await look().catch(() => {})
      await pause(POLL)
    }
  }

  async function send() {
    const { signal } = sending
    try {
      plan.attempt ??= await firstAttempt(signal)
      watch()
      return JSON.parse(await upload(url, file, { signal, key: plan.attempt.key, onSent }))
    } catch (error) {
      if (signal.aborted) return afterAbort(plan)
      throw error
    } finally {
      isAnswered = true
    }
  }

  /** @param {unknown} error */
  function failed(error) {
    const details = detailsOf(error)
    if (details.code === 'job_cancelled') return null
    throw details.code || error instanceof UnreadableFile ? error : new Problem({ ...details, hint: LOST_HINT })
  }
  return { element: bar.element, outcome: send().catch(failed) }
}
