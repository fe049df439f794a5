// Puts the dashboard together: templates/dashboard, Chart.js and the data, in one file.
import { createHash } from 'node:crypto'
import { hostname } from 'node:os'
import { dashboardScript } from '../../provision/build/runtime-file.ts'
import { template } from '../../provision/host/kit.ts'
import { listNodes } from '../../runtime/hive/nodes.ts'
import { dearestNodes, latestTasks, overview } from '../../runtime/hive/overview.ts'
import { enterPeriod } from '../../runtime/hive/period.ts'
import type { PeriodQuestion } from '../../runtime/hive/questions.ts'
import { type Database, MAX_ROWS } from '../../runtime/hive/reading.ts'
import { readBeside, readHive } from './connection.ts'
import { type Findings, pageData } from './page-data.ts'

export async function dashboardPage(question: PeriodQuestion): Promise<string> {
  const findings = await readHive((database) => gather(database, question))
  return renderPage(pageData(findings, hostname(), new Date()))
}

async function gather(database: Database, question: PeriodQuestion): Promise<Findings> {
  const period = await enterPeriod(database, question)
  const costs = await readBeside(database, (second) => overview(second, period))
  const tasks = await latestTasks(database, period)
  const dearest = await dearestNodes(database, period)
  // An adopted last_seen may have no zone, and then it is in the server's.
  await database.query('SET LOCAL TimeZone TO DEFAULT')
  const nodes = await listNodes(database, { limit: MAX_ROWS })
  return { period, nodes, tasks, dearest, costs: await costs.result }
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
