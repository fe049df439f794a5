import { mkdirSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { CallFailure, replyFailure, sshFailure, withRetries } from '../../../runtime/node/failure.ts'
import { deliver, takeInReports } from '../../../runtime/node/reports.ts'
import { Spool } from '../../../runtime/node/spool.ts'
import { costReport } from '../../support/calls.ts'

function newSpool() {
  const folder = mkdtempSync(join(tmpdir(), 'spool-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return new Spool(folder)
}
const line = (fields) => JSON.stringify(costReport(fields))
const takeIn = (text) => takeInReports(Readable.from([Buffer.from(text)]), { node_hostname: 'me', machine_id: 'id' })

test('however calls fail and senders overlap, each report ends on mother or is set aside', async () => {
  const files = fc.array(fc.array(fc.constantFrom('good', 'good', 'bad'), { minLength: 1, maxLength: 4 }), {
    maxLength: 4,
  })
  const mishaps = fc.array(fc.constantFrom('none', 'not sent', 'answer lost'), { maxLength: 8 })
  const property = fc.asyncProperty(files, mishaps, async (models, plan) => {
    const spool = newSpool()
    const reports = models.map((file, a) => file.map((model, b) => line({ model, report_id: `${a}.${b}` })))
    for (const file of reports) spool.add(file)
    const [stored, ahead] = [new Set(), [...plan]]
    const mother = {
      async report(batch) {
        const mishap = ahead.shift()
        if (mishap === 'not sent') throw new CallFailure('down', mishap)
        if (batch.some((text) => text.includes('"bad"'))) throw new CallFailure('invalid', 'no')
        for (const text of batch) stored.add(text)
        if (mishap === 'answer lost') throw new CallFailure('busy', mishap)
      },
    }
    while (spool.count() > 0) await Promise.all([deliver(spool, mother), deliver(spool, mother)])
    const setAside = spool.refused().map((name) => readFileSync(join(spool.refusedFolder, name), 'utf8').trim())
    const withModel = (model) => reports.flat().filter((text) => text.includes(`"${model}"`))
    expect([...stored].sort()).toEqual(withModel('good').sort())
    expect(setAside.sort()).toEqual(withModel('bad').sort())
  })
  await fc.assert(property, { seed: 1, numRuns: 20 })
})

test('a large file goes in batches, and stays until its last one is in', async () => {
  const spool = newSpool()
  spool.add(Array.from({ length: 12 }, (_, report_id) => line({ report_id, note: 'x'.repeat(100_000) })))
  const sizes = []
  const report = async (batch) => {
    if (sizes.push(batch.length) === 2) throw new CallFailure('down', 'gone')
  }
  expect(await deliver(spool, { report })).toMatchObject({ delivered: 6, failure: 'gone' })
  expect(spool.count()).toBe(12)
  await deliver(spool, { report })
  expect([sizes, spool.count()]).toEqual([[6, 6, 6, 6], 0])
})

test("an unreadable file blocks no other, and a killed writer's file is cleared after a day", async () => {
  const spool = newSpool()
  spool.add([line({})])
  mkdirSync(join(spool.waitingFolder, '0.jsonl'))
  const [old, recent] = ['old', 'recent'].map((name) => join(spool.waitingFolder, `${name}.unfinished`))
  for (const path of [old, recent]) writeFileSync(path, line({}))
  utimesSync(old, 0, 0)
  expect(await deliver(spool, { report: async () => {} })).toMatchObject({
    delivered: 1,
    failure: expect.stringContaining('0.jsonl'),
  })
  expect(() => readFileSync(old)).toThrow()
  expect(readFileSync(recent, 'utf8')).toBe(line({}))
})

test('a report keeps what it has, so taking it in again changes nothing', async () => {
  const [first, second] = await takeIn(`\ufeff${line({ node_hostname: undefined })}\r\n${line({ report_id: 0 })}`)
  expect(JSON.parse(first)).toMatchObject({ node_hostname: 'me', machine_id: 'id', report_id: expect.any(String) })
  expect(JSON.parse(second)).toMatchObject({ node_hostname: 'stick', report_id: 0 })
  expect(await takeIn(first)).toEqual([first])
  await expect(takeIn('{}')).rejects.toThrow('missing: task_id')
  await expect(takeIn('[]')).rejects.toThrow('must be a JSON object')
})

test.each([
  ['colibri@10.0.0.1: Permission denied (publickey).', 'refused'],
  ['Load key "k": error in libcrypto\r\ncolibri@m: Permission denied (publickey).', 'refused'],
  ['Host key verification failed.', 'broken'],
  ['Bad owner or permissions on /var/db/colibri/.ssh/config', 'broken'],
  ['ssh: Could not resolve hostname m: Temporary failure in name resolution', 'down'],
  ['ssh: connect to host m port 22: Permission denied', 'down'],
  ['kex_exchange_identification: read: Connection reset by peer', 'busy'],
  ['Control socket connect(/x): Connection refused\r\nConnection closed by 10.0.0.1 port 22', 'busy'],
  ['', 'busy'],
])('ssh saying %j counts as %s', (said, kind) => {
  expect(sshFailure(said).kind).toBe(kind)
})

test('only failures that may pass are tried again', async () => {
  const triesAfter = async (failure, limits = { down: 60, busy: 60 }) => {
    let tries = 0
    await withRetries(limits, async () => {
      if (tries++ === 0) throw failure
    }).catch(() => {})
    return tries
  }
  const answers = [-32010, -32011, -32602, -32603].map((code) => triesAfter(replyFailure({ code, message: '' })))
  expect(await Promise.all(answers)).toEqual([2, 1, 1, 1])
  expect(await triesAfter(new CallFailure('down', ''), { down: 0, busy: 60 })).toBe(1)
  expect(await triesAfter(new CallFailure('busy', ''), { down: 0, busy: 60 })).toBe(2)
})

test.each([
  [{ message: '', data: { postgres: 'stopped' } }, 'down'],
  [{ message: 'ENOENT', data: { postgres: 'busy' } }, 'busy'],
  // As a mother of release 0.1.0 answers.
  [{ message: 'PostgreSQL on mother is down or not answering: connect ENOENT /run/.s.PGSQL.5432' }, 'down'],
  [{ message: 'PostgreSQL cannot take the call now: too many connections' }, 'busy'],
])('an unavailable PostgreSQL with %j counts as %s', (error, kind) => {
  expect(replyFailure({ code: -32010, ...error }).kind).toBe(kind)
})
