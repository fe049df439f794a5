// On a fake clock, where a start of Node takes as long as each test says.
import { EventEmitter } from 'node:events'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { clockMs, withTimeout } from '../../../runtime/shared/timeout.ts'

let nodeStartMs = 0
vi.mock('node:child_process', () => ({
  spawn() {
    const child = new EventEmitter()
    setTimeout(() => child.emit('exit'), nodeStartMs)
    return child
  },
}))
beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'hrtime'] }))
afterEach(() => void vi.useRealTimers())

/** Resolves with the second in which a timeout on work that hangs runs out. */
function endOf(seconds) {
  const start = clockMs()
  return withTimeout(seconds * 1000, new Promise(() => {})).catch(() => Math.floor((clockMs() - start) / 1000))
}

test.each([
  ['a usual host', 50, 4],
  ['a host that is three times slower', 600, 12],
])('on %s, a start of %i ms makes a timeout of 4 s end after %i s', async (_, startMs, expected) => {
  nodeStartMs = startMs
  const end = endOf(4)
  await vi.runAllTimersAsync()
  expect(await end).toBe(expected)
})

test('when the load passes, a timeout does not end before a shorter one inside it', async () => {
  nodeStartMs = 600
  const ends = Promise.all([endOf(4), endOf(7)])
  await vi.advanceTimersByTimeAsync(5000)
  nodeStartMs = 50
  await vi.runAllTimersAsync()
  expect(await ends).toEqual([12, 21])
})
