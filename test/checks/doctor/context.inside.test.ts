import { execFileSync } from 'node:child_process'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Context } from '../../../checks/doctor/context.ts'

const context = new Context()
beforeAll(() => void execFileSync('useradd', ['colibri']))
afterAll(() => context.cleanUp())

test('what a program said before it hung is kept', async () => {
  const output = await context.run(['sh', '-c', 'echo waiting for a lock >&2; sleep 1000'], { timeoutMs: 2000 })
  expect(output).toEqual({ stopped: 'hangs', stdout: '', stderr: 'waiting for a lock\n' })
})

test('a program that floods is ended', async () => {
  const { signal, stdout } = await context.run(['yes'], { timeoutMs: 60_000 })
  expect([signal, stdout.length < 4 * 1024 * 1024]).toEqual(['SIGKILL', true])
})
