import { execSync } from 'node:child_process'
import { chmodSync, readFileSync, statSync } from 'node:fs'
import { chromium } from 'playwright-core'
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { costReport, registration } from '../../support/calls.ts'
import { HOST_ENV, ROOT, START_SERVICES } from '../../support/images.ts'
import { ESCAPES, MARKUP, RAW_CONTROL } from './hostile.ts'

const FILE = '/tmp/hive.html'
const PATIENT = { timeout: 60_000 }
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
  page.on('request', (request) => request.url().split('#')[0] === `file://${FILE}` || mishaps.push(request.url()))
})
afterEach(() => expect(mishaps.splice(0)).toEqual([]))
afterAll(() => browser?.close())

async function open(flags = '', prefix = '') {
  sh(`${prefix} dist/cli/colibri-bridge.js hive dashboard --out ${FILE} ${flags}`)
  await visit()
}

async function visit(settings = '') {
  await page.goto('about:blank')
  await page.goto(`file://${FILE}${settings}`)
}

function fill(nodes, costs, days) {
  psql('TRUNCATE hive_nodes, task_costs, hive_keys CASCADE')
  psql(readFileSync(`${ROOT}/test/checks/hive/made-up-hive.sql`), `-v nodes=${nodes} -v costs=${costs} -v days=${days}`)
}

const texts = (selector) => page.locator(selector).allTextContents()
const column = async (id, title) => texts(`#${id} td:nth-child(${(await texts(`#${id} th`)).indexOf(title) + 1})`)
const menu = (title) => page.getByLabel(title, { exact: true }).and(page.locator('select'))
const press = (id, name) => page.locator(`#${id}`).getByRole('button', { name, exact: true }).click()
const total = () => page.textContent('#total')
const numbers = (cells) => cells.map((text) => Number.parseFloat(text.replace(/[<$,]/g, '')))

/** What the page must say of these tasks. */
const totalWhere = (condition) =>
  psql(`SET TimeZone = 'UTC';
        SELECT concat(to_char(sum(cost_usd), 'FM$9,999,990.00'), ' for ', to_char(count(*), 'FM9,999,990'), ' task',
                      CASE WHEN count(*) > 1 THEN 's' END, ', ' || nullif(count(*) FILTER (WHERE NOT success), 0) || ' failed')
        FROM task_costs WHERE ${condition}`)

async function expectToFit320() {
  await page.setViewportSize({ width: 320, height: 700 })
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), PATIENT).toBe(320)
  await page.setViewportSize({ width: 1280, height: 800 })
}

test('an empty hive says what to do next, in a file that only the operator can read', async () => {
  await open('', 'SUDO_UID=1234 SUDO_GID=1234')
  expect(await texts('.figure')).toEqual(['$0.00', '-', '-', '-', '0', '0'])
  expect(await texts('h2:visible')).toEqual(['What to do next', 'Nodes'])
  expect((await texts('#next code'))[0]).toMatch(/ seed --node /)
  expect(statSync(FILE)).toMatchObject({ uid: 1234, mode: 0o100600 })
  await expectToFit320()
})

test('what nodes sent stays text, money is in cents or exact, and days are in the zone given', async () => {
  const bridge = (command, input) => sh(`SSH_ORIGINAL_COMMAND=${command} colibri-mcp-ssh`, input)
  bridge('node_register', registration({ hostname: 'stick', hw_profile: { cpu: MARKUP } }))
  await open()
  expect((await texts('#next code'))[0]).toContain('report-task-cost')
  const reports = [
    { task_id: MARKUP, model: MARKUP, provider: ESCAPES, cost_usd: '12345678.000000000000000001' },
    { node_hostname: 'stranger', cost_usd: 1.5e-7 },
    { task_id: 'no-price', cost_usd: null },
  ].map((fields) => JSON.stringify(costReport({ finished_at: '2026-05-01T20:00:00Z', ...fields })))
  bridge('report-task-cost', reports.join('\n'))
  psql('INSERT INTO task_costs (cost_usd, finished_at) VALUES (0.25, NULL)')
  await open('--zone Asia/Tokyo')

  expect(await page.title()).toBe('The hive of mother')
  expect(await texts('#nodes td')).toContain(MARKUP)
  expect(await texts('#tasks td')).toEqual(expect.arrayContaining([MARKUP, '2026-05-02 05:00']))
  expect(await column('node', 'Node')).toEqual(['stick', '(not given) (unlinked)', 'stranger (unlinked)'])
  expect((await texts('main')).join()).not.toMatch(RAW_CONTROL)
  expect(await page.textContent('#period')).toContain('Asia/Tokyo')
  expect(await page.textContent('#timeline .note')).toContain('Without a date, and not drawn: $0.25 for 1 task.')
  expect(await column('tasks', 'Cost')).toEqual(['unpriced', '<$0.01', '$12,345,678.00', '$0.25'])
  expect(await page.getAttribute('#tasks span:text("<$0.01")', 'title')).toBe('$0.00000015')

  await menu('Day').selectOption('2026-05-02')
  expect(await total()).toBe('$12,345,678.00 for 3 tasks, 1 unpriced')
  await page.getByLabel('Exact amounts').check()
  expect(await total()).toBe('$12,345,678.000000150000000001 for 3 tasks, 1 unpriced')
  expect((await texts('.figure'))[0]).toBe('$12,345,678.250000150000000001')
  expect(await column('node', 'Cost')).toEqual(['$12,345,678.000000000000000001', '$0.000000150000000000'])
  await expectToFit320()

  await press('model', MARKUP)
  await page.reload()
  expect(await menu('Model').inputValue()).toBe(MARKUP)
  await visit(`#${new URLSearchParams({ node: MARKUP, 'nodes.page': 'x', 'nodes.sort': '-' })}`)
  expect([await menu('Node').inputValue(), await total()]).toEqual([MARKUP, '$0.00 for 0 tasks'])
  expect(await page.locator('img').count()).toBe(0)
})

describe('a small hive', () => {
  const OLD_FAILURES = "node_hostname = 'lab-04' AND NOT success"
  beforeAll(async () => {
    fill(22, 6000, 45)
    psql(`DELETE FROM task_costs WHERE ${OLD_FAILURES} AND finished_at > now() - interval '25 days';
          UPDATE hive_nodes SET last_seen = now() + interval '1 hour' WHERE last_seen > now() - interval '4 minutes';
          UPDATE hive_nodes SET status = 'on loan', last_seen = '2026-03-04 05:06Z' WHERE hostname = 'field-07'`)
    await open()
  })
  beforeEach(() => visit())

  test('sums up failures that are older than the listed tasks, and says where the list ends', async () => {
    await menu('Node').selectOption('lab-04')
    await press('outcome', 'failed')
    expect(await total()).toBe(totalWhere(OLD_FAILURES))
    expect(await page.textContent('#tasks output')).toBe('None of the latest tasks passes these filters.')
    expect(await page.textContent('#tasks > .note')).toMatch(/latest 2,000 tasks, back to .* include \d+ older tasks/)
    expect(await page.isVisible('#limits')).toBe(false)
  })

  test('a click on a day shows what caused it', async () => {
    await page.click('canvas')
    const day = await menu('Day').inputValue()
    const ofDay = `(finished_at AT TIME ZONE 'UTC')::date = '${day}'`
    expect(await total()).toBe(totalWhere(ofDay))
    const costliest = psql(`SELECT model FROM task_costs WHERE ${ofDay} GROUP BY 1 ORDER BY sum(cost_usd) DESC LIMIT 3`)
    expect((await column('model', 'Model')).slice(0, 3)).toEqual(costliest.split('\n'))
  })

  test('columns sort all rows, by value', async () => {
    await press('nodes', 'RAM')
    expect([...new Set(numbers(await column('nodes', 'RAM')))]).toEqual([128, 64, 32, 31.2, 15.4])
    await press('nodes', 'RAM')
    expect((await column('nodes', 'RAM'))[0]).toBe('4 GB')
    expect(await texts('#nodes [aria-sort=ascending]')).toEqual(['RAM'])
    await press('tasks', 'Cost')
    const highest =
      psql(`SELECT round(cost_usd, 2) FROM (SELECT * FROM task_costs ORDER BY finished_at DESC LIMIT 2000) AS t
                          ORDER BY 1 DESC LIMIT 15 OFFSET 15`)
    await press('tasks', 'Next')
    expect(numbers(await column('tasks', 'Cost'))).toEqual(numbers(highest.split('\n')))
  })

  test('filters survive a reload and Back, and the rows agree with them', async () => {
    const shown = async () => [await menu('Status').inputValue(), ...new Set(await column('nodes', 'Status'))]
    await menu('Status').selectOption('offline')
    await menu('Provider').selectOption('openai')
    await page.reload()
    expect(await shown()).toEqual(['offline', 'offline'])
    await page.goto('about:blank')
    await page.goBack()
    expect(await shown()).toEqual(['offline', 'offline'])
    expect(await total()).toBe(totalWhere("provider = 'openai'"))
    await menu('Status').selectOption('on loan')
    expect(await shown()).toEqual(['on loan', 'on loan'])
    await page.goBack()
    await expect.poll(shown, PATIENT).toEqual(['offline', 'offline'])
  })

  test('nodes are found by their hardware, with a date and whether they can run a model', async () => {
    const found = async (words) => {
      await page.getByLabel('Search nodes').fill(words)
      return (await column('nodes', 'Name')).sort()
    }
    const having = (gpu) =>
      psql(`SELECT hostname FROM hive_nodes WHERE hw_profile::text ~ '${gpu}' ORDER BY hostname COLLATE "C"`).split(
        '\n',
      )
    expect(await found('nvidia')).toEqual(having('NVIDIA'))
    expect(await found('24 GB')).toEqual(having('RTX 4090'))
    expect(await column('nodes', 'Can run a model')).toEqual(['yes', 'yes', 'not now'])
    expect((await column('nodes', 'Last seen')).at(-1)).toBe('2026-03-04 05:06')
  })

  test('works by keyboard, and at 320 px', async () => {
    const tabTo = async (selector) => {
      for (let left = 100; left > 0 && !(await page.locator(`${selector}:focus`).count()); left--) {
        await page.keyboard.press('Tab')
      }
    }
    await page.setViewportSize({ width: 320, height: 700 })
    await tabTo('canvas')
    for (const key of ['ArrowLeft', 'ArrowLeft', 'ArrowLeft', 'ArrowRight']) await page.keyboard.press(key)
    const day = psql("SELECT (max(finished_at) AT TIME ZONE 'UTC')::date - 1 FROM task_costs")
    await tabTo('#provider td button')
    await page.keyboard.press('Enter')
    const [provider] = await texts('button:focus')
    expect(await total()).toBe(totalWhere(`finished_at::date = '${day}' AND provider = '${provider}'`))
    await page.keyboard.press('Space')
    expect(await total()).toBe(totalWhere(`finished_at::date = '${day}'`))
    await expectToFit320()
  })

  test('the page tells its age', async () => {
    const later = await browser.newPage()
    await later.clock.setFixedTime(Date.now() + 3 * 86_400_000)
    await later.goto(`file://${FILE}`)
    expect(await later.textContent('#age.stale')).toMatch(/^Written \d{4}-\d\d-\d\d \d\d:\d\d, 3 days ago\.$/)
    await later.close()
  })
})

test('a large hive is drawn by month, and says where its detail ends', async () => {
  fill(2100, 14_000, 500)
  sh(`chown root ${FILE}`)
  chmodSync(FILE, 0o640)
  await open()
  expect(statSync(FILE).mode).toBe(0o100640)
  const hasBars = (canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
    return new Uint32Array(data.buffer).includes(0xff7b8916)
  }
  await expect.poll(() => page.$eval('canvas', hasBars), PATIENT).toBe(true)
  expect(await page.textContent('#timeline h2')).toBe('Spend per month')
  await page.click('canvas')
  const month = await menu('Day').inputValue()
  expect(await page.textContent('#timeline h2')).toBe(`Spend per day in ${month}`)
  expect(await total()).toBe(totalWhere(`to_char(finished_at, 'YYYY-MM') = '${month}'`))

  await visit('#node=desk-01')
  expect(await total()).toBe(totalWhere("node_hostname = 'desk-01'"))
  expect(await page.textContent('#model output')).toMatch(/^Not available/)
  const [, since] = /From (\S+) on/.exec(await page.textContent('#limits'))
  expect(await page.textContent('#timeline .note')).toContain(`days before ${since} are not available`)

  const [day, node] = psql(`SET TimeZone = 'UTC'; SELECT finished_at::date, node_hostname FROM task_costs
                            WHERE node_id IS NOT NULL AND cost_usd > 0.01 ORDER BY finished_at LIMIT 1`).split('|')
  await visit(`#node=${node}&day=${day}`)
  expect(await total()).toMatch(/^Not available/)
  await expectToFit320()
  // The command that the page offers gives what it lacks.
  sh((await page.textContent('#limits code')).replace('part.html', FILE))
  await page.reload()
  expect(await total()).toBe(totalWhere(`node_hostname = '${node}' AND finished_at::date = '${day}'`))
})
