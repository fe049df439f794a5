// The dashboard: one file with templates/dashboard, Chart.js and the data, and where it may be written.
import { createHash } from 'node:crypto'
import { accessSync, constants, type Stats, statSync } from 'node:fs'
import { hostname } from 'node:os'
import { dirname, resolve } from 'node:path'
import { dashboardScript } from '../../provision/build/bundles.ts'
import { statIfThere, writeWhole } from '../../provision/engine/files.ts'
import { template } from '../../provision/host/kit.ts'
import { listNodes } from '../../runtime/hive/nodes.ts'
import { latestTasks, prepareSums, sumsOfNodes, sumsOverTime } from '../../runtime/hive/overview.ts'
import { enterPeriod } from '../../runtime/hive/period.ts'
import type { PeriodQuestion } from '../../runtime/hive/questions.ts'
import { type Database, MAX_ROWS } from '../../runtime/hive/reading.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import type { Permissions } from '../../runtime/shared/files.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { readBeside, readHive } from './connection.ts'
import { type Findings, pageData } from './page-data.ts'

export async function dashboardPage(question: PeriodQuestion): Promise<string> {
  const data = await readHive(async (database) => pageData(await gather(database, question), hostname(), new Date()))
  return renderPage(data)
}

async function gather(database: Database, question: PeriodQuestion): Promise<Findings> {
  const period = await enterPeriod(database, question)
  const overTime = await readBeside(database, async (second) => {
    await prepareSums(second, period)
    return sumsOverTime(second, period)
  })
  const tasks = await latestTasks(database, period)
  // An adopted last_seen may have no zone, and then it is in the server's.
  await database.query('SET LOCAL TimeZone TO DEFAULT')
  const nodes = await listNodes(database, { limit: MAX_ROWS })
  await prepareSums(database, period)
  return { period, nodes, tasks, overTime: overTime.result, ofNodes: sumsOfNodes(database, period, nodes.matched) }
}

async function renderPage(data: object): Promise<string> {
  const script = await dashboardScript()
  const style = template('dashboard/style.css')
  const allow = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`
  return template('dashboard/page.html', {
    // Should text ever get in as markup, it could neither run nor load anything.
    policy: `default-src 'none'; script-src ${allow(script)}; style-src ${allow(style)}; img-src data:; base-uri 'none'; form-action 'none'`,
    style: `<style>${style}</style>`,
    // Without a <, nothing can end the element.
    data: `<script id="data" type="application/json">${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>`,
    script: `<script>${script}</script>`,
  })
}

/** Refuses a path that can't take the page, before any work is done. */
export function pageTarget(given: string): { path: string; write(page: string): void } {
  const path = resolve(given)
  const folder = dirname(path)
  try {
    accessSync(folder, constants.W_OK)
  } catch (error) {
    const cause = codeOf(error) === 'ENOENT' ? `there is no folder ${folder}` : messageOf(error)
    throw new Error(`could not write ${path}: ${cause}`)
  }
  const old = statIfThere(path)
  if (old ? !old.isFile() : given.endsWith('/')) {
    throw new Error(`could not write ${given}: --out must name a plain file, or be - for stdout`)
  }
  const permissions = old && keepsPermissions(old, statSync(folder)) ? old : privateToCaller()
  return { path, write: (page) => writeWhole(path, page, permissions) }
}

/** A file that a web server may read stays readable, unless anybody could have put it there, as in /tmp. */
function keepsPermissions(file: Stats, folder: Stats): boolean {
  return file.uid === privateToCaller().uid || (isRoot() && !(folder.mode & constants.S_IWOTH))
}

/** The page holds what only root and colibri may read. Under sudo it is the operator who wants to open it. */
function privateToCaller(): Permissions {
  const { SUDO_UID, SUDO_GID } = isRoot() ? process.env : ({} as NodeJS.ProcessEnv)
  return { uid: Number(SUDO_UID ?? process.geteuid?.()), gid: Number(SUDO_GID ?? process.getegid?.()), mode: 0o600 }
}
