// The engine on made-up steps: a state goes in, and results and changes come out.
import { expect, test } from 'vitest'
import { converge, plan } from '../../../provision/engine/converge.ts'
import { fact, forgetFacts } from '../../../provision/engine/facts.ts'
import { NotYet, Obstacle } from '../../../provision/engine/obstacle.ts'
import { removalOf } from '../../../provision/engine/step.ts'

const fail = (error) => () => {
  throw error
}

/** A step that takes `rounds` changes to come true. What happens to it goes into `log`. */
function stepOf(log, [id, { rounds = 1, question, after, inspect, apply }]) {
  const applied = (name) => log.filter((entry) => entry === name).length
  return {
    id,
    title: id,
    async inspect() {
      inspect?.()
      if (after && !applied(after)) throw new NotYet(`no ${after}`)
      const change = { summary: id, question, apply: apply ?? (() => log.push(id)) }
      return { changes: applied(id) < rounds ? [change] : [] }
    },
  }
}

async function run(state, engine, answer = true) {
  const log = []
  const confirm = async (question) => {
    log.push(question)
    if (!answer) throw new Error('no')
  }
  const steps = Object.entries(state).map((entry) => stepOf(log, entry))
  const statuses = await engine(steps, confirm).then((results) => results.map(({ status }) => status).join(' '), String)
  return [statuses, log.join(' ')]
}

const blocked = { inspect: fail(new Obstacle('in the way', { advice: 'Look:', command: 'ls' })) }

test.each([
  ['nothing differs', { a: { rounds: 0 } }, 'ok', 'ok', ''],
  ['only what differs is applied', { a: { rounds: 0 }, b: {} }, 'ok pending', 'ok changed', 'b'],
  ['a step takes several rounds', { a: { rounds: 3 } }, 'pending', 'changed', 'a a a'],
  ['a step waits for an earlier one', { a: {}, b: { after: 'a' } }, 'pending pending', 'changed changed', 'a b'],
  [
    'questions come before any change',
    { a: {}, b: { question: 'b?' } },
    'pending pending',
    'changed changed',
    'b? a b',
  ],
  ['a step asks once', { a: { rounds: 2, question: 'a?' } }, 'pending', 'changed', 'a? a a'],
  [
    'a late question is asked in time',
    { a: {}, b: { after: 'a', question: 'b?' } },
    'pending pending',
    'changed changed',
    'a b? b',
  ],
  [
    'an obstacle stops the run before any change',
    { a: { question: 'a?' }, b: blocked },
    'pending failed',
    'skipped failed',
    '',
  ],
  ['one cause is reported once', { a: blocked, b: blocked }, 'failed skipped', 'failed skipped', ''],
  [
    'a failed change stops the rest',
    { a: {}, b: { apply: fail(new Error('x')) }, c: {} },
    'pending pending pending',
    'changed failed skipped',
    'a',
  ],
  ['a change without effect fails', { a: { apply() {} }, b: {} }, 'pending pending', 'failed skipped', ''],
])('%s', async (_, state, planned, converged, log) => {
  expect(await run(state, plan)).toEqual([planned, ''])
  expect(await run(state, converge)).toEqual([converged, log])
})

test('a no changes nothing', async () => {
  expect(await run({ a: {}, b: { question: 'b?' } }, converge, false)).toEqual(['Error: no', 'b?'])
})

test("an obstacle's remedy is in the result", async () => {
  expect(await plan([stepOf([], ['a', blocked])])).toMatchObject([{ error: 'in the way', advice: 'Look: ls' }])
})

test('removal runs backwards, over the steps that have one', () => {
  const inspectRemoval = () => {}
  const steps = removalOf([{ id: 'a', inspectRemoval }, { id: 'b' }, { id: 'c', inspectRemoval }])
  expect(steps).toMatchObject([{ id: 'c', inspect: inspectRemoval }, { id: 'a' }])
})

test('a fact is looked up once for each argument, until the host changes', () => {
  let looks = 0
  const look = fact((name) => `${name}${++looks}`)
  expect([look('a'), look('a'), look('b')]).toEqual(['a1', 'a1', 'b2'])
  forgetFacts()
  expect(look('a')).toBe('a3')
})
