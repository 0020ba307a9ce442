// What the manual's example leaves out. It is compiled beside the generated client, and prints what it saw.
import { setTimeout } from 'node:timers/promises'
import { Configuration, type Job, type JobRequest, JobsApi, TablesApi } from './parqway/index.js'

const settings = new Configuration({ basePath: process.env.PARQWAY_URL, accessToken: process.env.TOKEN })
const tables = new TablesApi(settings)
const jobs = new JobsApi(settings)

async function run(jobRequest: JobRequest): Promise<Job> {
  let job = await jobs.startJob({ jobRequest })
  while (job.state !== 'done') {
    await setTimeout(50)
    job = await jobs.getJob({ id: job.id })
  }
  return job
}

export const mistakes: JobRequest[] = [
  // @ts-expect-error There is no such codec.
  { export: { table: 'sales', compression: 'zip' } },
  // @ts-expect-error There is no such option.
  { export: { table: 'sales', colums: ['Store'] } },
  // @ts-expect-error A place needs a path.
  { export: { table: 'sales' }, to: { store: 'lake' } },
]

const place = { store: 'lake', path: 'typescript' }
await run({ export: { table: 'sales', limit: 1000 }, to: { ...place, partitionBy: ['Store'] } })
const loaded = await run({ import: { table: 'lake_typescript', mode: 'create' }, from: place })
const csv = await tables.exportTable({ table: 'sales', format: 'csv', columns: 'SaleID', filter: ['SaleID:gt:1', 'SaleID:lt:4'] })
console.log(JSON.stringify({ rows: loaded.import?.rows, csv: await csv.text(), deleted: await jobs.deleteJob({ id: loaded.id, forget: true }) }))
