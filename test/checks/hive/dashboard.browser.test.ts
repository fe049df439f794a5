import { execSync } from 'node:child_process'
import { chmodSync, readFileSync, statSync } from 'node:fs'
import { chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { costReport, registration } from '../../support/calls.ts'
import { HOST_ENV, ROOT, START_SERVICES } from '../../support/images.ts'
import { ESCAPES, MARKUP, RAW_CONTROL } from './hostile.ts'

const FILE = '/tmp/hive.html'
const sh = (script, input = '') => execSync(script, { input, env: HOST_ENV, cwd: ROOT, encoding: 'utf8' }).trim()
const psql = (sql, flags = '') =>
  sh(`cd / && runuser -u postgres -- psql -XAtq -v ON_ERROR_STOP=1 ${flags} mother_hive`, sql)

let browser
let page
const mishaps = []

beforeAll(async () => {
  sh(`(${START_SERVICES}) >/dev/null 2>&1 && dist/cli/colibri-bridge.js mother --yes`)
  browser = await chromium.launch({ executablePath: '/usr/bin/chromium' })
  page = await browser.newPage()
  page.on('pageerror', (error) => mishaps.push(error))
  page.on('console', (message) => mishaps.push(message.text()))
  page.on('request', (request) => request.url() === `file://${FILE}` || mishaps.push(request.url()))
})
afterAll(() => browser?.close())

async function open(flags = '', prefix = '') {
  sh(`${prefix} dist/cli/colibri-bridge.js hive dashboard --out ${FILE} ${flags}`)
  await page.goto(`file://${FILE}`)
  expect(mishaps).toEqual([])
}

const texts = (selector) => page.locator(selector).allTextContents()

/** For each chart, whether some of it has the colour of a bar. */
const barsDrawn = () =>
  page.$$eval('canvas', (canvases) =>
    canvases.map((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
      return new Uint32Array(data.buffer).includes(0xff7b8916)
    }),
  )

test('an empty hive says so, in a file that only the operator can read', async () => {
  await open('', 'SUDO_UID=1234 SUDO_GID=1234')
  expect(await texts('.figure')).toEqual(['$0.00', '-', '-', '-', '0', '0'])
  expect(await texts('.empty')).toHaveLength(5)
  expect(statSync(FILE)).toMatchObject({ uid: 1234, mode: 0o100600 })
})

test('what nodes sent stays text, money keeps every digit, and days are in the zone given', async () => {
  const bridge = (command, input) => sh(`SSH_ORIGINAL_COMMAND=${command} colibri-mcp-ssh`, input)
  bridge('node_register', registration({ hostname: 'stick', hw_profile: { cpu: MARKUP } }))
  const reports = [
    { task_id: MARKUP, model: MARKUP, provider: ESCAPES, cost_usd: '12345678.000000000000000001' },
    { node_hostname: 'stranger', cost_usd: 1.5e-7 },
  ].map((fields) => JSON.stringify(costReport({ finished_at: '2026-05-01T20:00:00Z', ...fields })))
  bridge('report-task-cost', reports.join('\n'))
  await open('--zone Asia/Tokyo')

  expect(await page.title()).toBe('The hive of mother')
  expect(await page.locator('img').count()).toBe(0)
  expect(await texts('#nodes td')).toContain(MARKUP)
  expect(await texts('#tasks td')).toEqual(expect.arrayContaining([MARKUP, '$0.00000015', '2026-05-02 05:00']))
  expect(await texts('#by-model .name')).toEqual([MARKUP, 'small'])
  expect(await texts('#by-node .name')).toEqual(['stick', 'stranger(unlinked)'])
  expect((await texts('main')).join()).not.toMatch(RAW_CONTROL)
  expect((await texts('.figure'))[0]).toBe('$12,345,678.000000150000000001')
  expect(await texts('#timeline li')).toEqual(['2026-05-02: $12,345,678.000000150000000001 for 2 tasks'])
  expect(await page.textContent('#subtitle')).toContain('Asia/Tokyo')

  await page.setViewportSize({ width: 360, height: 700 })
  await page.reload()
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360)
  await page.setViewportSize({ width: 1280, height: 800 })
})

test('a large hive is drawn, and its tables filter and turn their pages', async () => {
  psql('TRUNCATE hive_nodes, task_costs')
  psql(readFileSync(`${ROOT}/test/checks/hive/made-up-hive.sql`), '-v nodes=1100 -v costs=6000 -v days=500')
  sh(`chown root ${FILE}`)
  chmodSync(FILE, 0o640)
  await open()
  expect(statSync(FILE).mode).toBe(0o100640)
  expect(await barsDrawn()).toEqual([true, true, true])
  expect(await page.textContent('#timeline h2')).toBe('Spend per month')
  const [spend] = await texts('.figure')
  expect(psql(`SELECT sum(cost_usd) = ${spend.replace(/[$,]/g, '')} FROM task_costs`)).toBe('t')
  expect(await page.textContent('#tasks .pager .note')).toBe('This page holds the latest 2,000 of 6,000.')

  const tasks = page.locator('#tasks')
  await tasks.getByLabel('Result').selectOption('failed')
  await tasks.getByLabel('Search').fill('DEEPSEEK-chat')
  const failures = psql(`SELECT count(*) FROM (SELECT * FROM task_costs ORDER BY finished_at DESC LIMIT 2000) AS latest
                         WHERE NOT success AND model = 'deepseek-chat'`)
  await tasks.getByText('Next').click()
  expect(await page.textContent('#tasks output')).toBe(`16–30 of ${failures}`)
  expect(new Set(await texts('#tasks td:last-child'))).toEqual(new Set(['failed']))
  await tasks.getByLabel('Provider').selectOption('local')
  expect(await page.textContent('#tasks output')).toBe('Nothing passes these filters')

  await page.locator('#nodes').getByLabel('Status').selectOption('offline')
  expect(await page.textContent('#nodes output')).toBe('1–15 of 80')
  expect(mishaps).toEqual([])
})
