import { beforeAll, describe, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'
import { AUTHORIZED_KEYS, provisionOk, REGISTRY } from '../../support/mother.ts'

const KILLABLE = 'node --require ./test/provision/mother/kill-at.cjs dist/cli/colibri-bridge.js mother'
const FILES = ['/etc/postgresql/*/main/pg_hba.conf', AUTHORIZED_KEYS, REGISTRY]
const POINTS = 25

// Keys and their dates differ from run to run.
const filesOn = async (host) =>
  (await host.sh(FILES.map((file) => `cat ${file} 2>/dev/null || echo missing; echo NEXT-FILE`).join('\n')))
    .replace(/AAAA\S{64}|SHA256:\S{43}|-\d{8}/g, 'KEY')
    .split('NEXT-FILE')

describe.each([
  ['a new mother', 'servers', ':'],
  [
    'an old mother',
    'old-mother',
    `sed -i /mother_hive/d ${FILES[0]} && echo '{"servers": {"theirs": {"command": "true"}}}' >${REGISTRY}`,
  ],
])('provisioning %s', (_, image, prepare) => {
  async function withHost(work) {
    const host = await startHost(image)
    await host
      .sh(prepare)
      .then(() => work(host))
      .finally(host.stop)
  }

  let before, after, moments
  beforeAll(() =>
    withHost(async (host) => {
      before = await filesOn(host)
      moments = Number((await host.run(KILLABLE)).stderr)
      after = await filesOn(host)
      expect(moments).toBeGreaterThan(POINTS)
      for (const index of FILES.keys()) expect(after[index]).not.toBe(before[index])
    }),
  )

  test.each(Array.from({ length: POINTS }, (_, index) => index + 1))(
    `killed at point %i of ${POINTS}, the files are whole and the next run converges`,
    (point) =>
      withHost(async (host) => {
        expect((await host.run(`KILL_AT=${Math.floor((point * moments) / POINTS)} ${KILLABLE}; exit $?`)).code).toBe(
          137,
        )
        for (const [index, text] of (await filesOn(host)).entries())
          expect([before[index], after[index]]).toContain(text)
        await provisionOk(host)
        expect(await filesOn(host)).toEqual(after)
      }),
  )
})
