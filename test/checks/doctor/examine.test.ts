import { expect, test } from 'vitest'
import { Context } from '../../../checks/doctor/context.ts'
import { examine as examineWith, isHealthy } from '../../../checks/doctor/examine.ts'
import { withoutSecrets } from '../../../checks/doctor/secrets.ts'
import { Obstacle } from '../../../provision/engine/obstacle.ts'

const examine = (checks, ...rest) => examineWith(checks, new Context(), ...rest)
const check = (id, run, more = {}) => ({ id, group: 'Test', title: `${id} holds`, run, ...more })
const passes = async () => ({ status: 'pass' })
const fails = async () => ({ status: 'fail', summary: 'broken' })
const hangs = () => new Promise(() => {})
const throws = (error) => () => Promise.reject(error)
const outcomes = (results) => results.map(({ id, status, blockedBy }) => [id, status, blockedBy].join(' ').trim())

test('whatever rests on a failure is skipped, and names that and not the check between', async () => {
  const results = await examine([
    check('a', fails),
    check('b', expect.unreachable, { needs: ['a'] }),
    check('c', expect.unreachable, { needs: ['b'] }),
    check('d', fails, { unless: ['a'] }),
    check('e', passes, { unless: ['a'] }),
  ])
  expect(outcomes(results)).toEqual(['a fail', 'b skip a', 'c skip a', 'd skip a', 'e pass'])
})

test('a check that crashes is a result', async () => {
  const [crashed, other] = await examine([check('a', () => null.field), check('b', passes)])
  expect(crashed).toMatchObject({
    status: 'fail',
    evidence: [expect.stringContaining('null')],
    command: 'npx zx checks/doctor.ts',
  })
  expect(other.status).toBe('pass')
})

test('of several that hang, the first has the failure', async () => {
  const checks = [check('a', passes), check('b', hangs), check('c', hangs), check('d', passes, { needs: ['b'] })]
  expect(outcomes(await examine(checks, undefined, 50))).toEqual(['a pass', 'b fail', 'c skip b', 'd skip b'])
})

test('of what a chosen check rests on, only a failure is reported', async () => {
  const checks = [
    check('a', passes),
    check('b', fails),
    check('c', passes, { needs: ['a', 'b'] }),
    check('d', expect.unreachable),
  ]
  expect(outcomes(await examine(checks, ['c']))).toEqual(['b fail', 'c skip b'])
})

test.each([
  [{ command: 'chmod o+x /var/db' }, undefined, 'chmod o+x /var/db'],
  [{ advice: 'Fix what this names:', command: 'sshd -t' }, 'Fix what this names:', 'sshd -t'],
  [{ advice: 'Move it out of the way.' }, 'Move it out of the way. Then look again:', 'npx zx checks/doctor.ts'],
  [{ advice: 'pg_hba: see above.' }, 'pg_hba: see above. Then look again:', 'npx zx checks/doctor.ts'],
])('the remedy %j gives a command alone', async (remedy, advice, command) => {
  const [result] = await examine([check('a', throws(new Obstacle('in the way', remedy)))])
  expect([result.advice, result.command]).toEqual([advice, command])
})

test('a warning is healthy, and a skipped check is not', () => {
  expect(['pass', 'warn', 'skip', 'fail'].map((status) => isHealthy([{ status }]))).toEqual([true, true, false, false])
})

test('a diff shows no key, and no line that it removes', () => {
  const key = `AAAA${'B'.repeat(64)}`
  const shown = withoutSecrets(
    `@@ line 1\n-TOKEN=hunter2\n-environment="A=hunter2" ssh-ed25519 ${key}\n+restrict ssh-ed25519 ${key} name`,
  )
  expect(shown).toEqual([
    '@@ line 1',
    '-(a line)',
    expect.stringMatching(/^-\(a line with the key SHA256:\S{43}\)$/),
    expect.stringMatching(/^\+restrict ssh-ed25519 SHA256:\S{43} name$/),
  ])
})
