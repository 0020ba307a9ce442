// The job routes.

import { json, route, send } from './api.js'
import { el } from './dom.js'
import { detailsOf } from './problem.js'
import { pause } from './slot.js'
import { count, joined, size } from './words.js'

/** @import { Report } from './report.js' */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} state
 * @property {string} kind
 * @property {string} object
 * @property {string} created
 * @property {number} rows
 * @property {number} bytes
 * @property {number | null} percent
 * @property {string | null} download_url
 * @property {string | null} path
 * @property {Report | null} import
 * @property {{files_scanned: number, files_skipped: number, bytes_scanned: number, bytes_skipped: number} | null} [scan]
 */

const MOST_FAILED_POLLS = 10

/** @param {Job} job */
export const isOver = ({ state }) => !['queued', 'running', 'committing'].includes(state)

/** @param {Job} job */
export const amountOf = ({ rows, bytes }) => joined(count(rows, 'row'), size(bytes))

/** @param {Job} job */
export const progressOf = (job) =>
  ({ queued: 'Waiting for its turn…', committing: 'Committing…' })[job.state] ??
  joined(job.percent !== null && `${job.percent}%`, amountOf(job))

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<Job[]>}
 */
export const listJobs = async (signal) => (await json(route('jobs'), { signal })).jobs

/**
 * Throws the problem of one that has failed.
 * @param {string} id
 * @returns {Promise<Job>}
 */
export const getJob = (id) => json(route(`jobs/${id}`))

/** @param {string} id */
export const forgetJob = (id) => send(`${route(`jobs/${id}`)}?forget=true`, { method: 'DELETE' })

/**
 * A job that has ended meanwhile stays as it is, and its poll tells how it ended.
 * @param {string} id
 */
export async function cancelJob(id) {
  try {
    await send(route(`jobs/${id}`), { method: 'DELETE' })
  } catch (error) {
    if (detailsOf(error).code !== 'job_finished') throw error
  }
}

/**
 * Polls a job until it is done, through a short break in the connection.
 * @param {Job} job
 * @param {(job: Job) => void} report
 */
export async function follow(job, report) {
  for (let wait = 100, failures = 0; !isOver(job); wait = Math.min(2 * wait, 1000)) {
    report(job)
    await pause(wait)
    try {
      job = await getJob(job.id)
      failures = 0
    } catch (error) {
      const { code = 'jobs_unavailable' } = detailsOf(error)
      if (code !== 'jobs_unavailable' || ++failures > MOST_FAILED_POLLS) throw error
    }
  }
  return job
}

/**
 * Hands a job's file to the browser, which streams it to disk. A link expires, so this gets a new one.
 * Only its signature is used: behind a proxy, the service may not know its own address.
 * @param {string} id
 */
export async function saveResult(id) {
  const { search } = new URL(String((await getJob(id)).download_url))
  el('a', { href: route(`jobs/${id}/result`) + search, download: '' }).click()
}
