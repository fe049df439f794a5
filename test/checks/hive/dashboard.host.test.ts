import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'

let host
const hive = (words) => host.run(`colibri-bridge hive ${words}`)

beforeAll(async () => {
  host = await startHost('mother')
})
afterAll(() => host?.stop())

test('the dashboard replaces no device, and follows no planted symlink', async () => {
  await host.sh('echo kept >/etc/precious && runuser -u nobody -- ln -s /etc/precious /tmp/planted.html')
  const [device, planted] = await Promise.all(
    ['/dev/null', '/tmp/planted.html'].map((out) => hive(`dashboard --out ${out}`)),
  )
  expect(device).toMatchObject({ code: 1, stderr: expect.stringContaining('must name a plain file') })
  expect(planted).toMatchObject({ code: 1, stderr: expect.stringContaining('is a symlink') })
  expect(await host.sh('test -c /dev/null && cat /etc/precious')).toBe('kept')
})

test('old costs with NULL in every column are shown', async () => {
  await host.sql(`
    SET session_replication_role = replica;
    INSERT INTO task_costs (node_id, cost_usd, finished_at) VALUES (1, NULL, 'infinity'), (99, 0.25, NULL), (NULL, NULL, NULL)`)
  const page = await hive('dashboard --out -')
  expect(page.stderr).toBe('')
  expect(page.stdout).toContain('Without a date, and not drawn: $0.25 for 3 tasks')
})
