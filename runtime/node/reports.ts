// A cost report's way from an agent into the spool, and from there to mother.

import { randomUUID } from 'node:crypto'
import { checkCostReport, readCostReports } from '../bridge/cost-report.ts'
import { type Frame, isObject, MAX_MESSAGE_BYTES, parseFrame } from '../mcp/json-rpc.ts'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { AGE_BYTES, timeStamp } from './clock.ts'
import { CallFailure } from './failure.ts'
import type { Mother } from './mother.ts'
import type { Spool } from './spool.ts'

export interface Sender {
  node_hostname: string
  machine_id: string
}

/** Reads and checks reports, and adds what each lacks to count once and on its own day, whenever it arrives. */
export function takeInReports(input: NodeJS.ReadableStream, sender: Sender): Promise<string[]> {
  return readCostReports(input, (frame) => completed(frame, sender))
}

/** Edits the text, because parsing would round the money. */
function completed(frame: Frame, sender: Sender): Frame {
  const report = parseFrame(frame)
  if (!isObject(report)) return frame
  const defaults = { ...sender, report_id: randomUUID(), ...(!report.finished_at && timeStamp()) }
  const added = Object.entries(defaults)
    .filter(([field]) => (report[field] ?? '') === '')
    .map(([field, value]) => `"${field}":${JSON.stringify(value)}`)
  // In valid JSON a line break is never part of a string. Of two fields with one name, the last counts.
  const given = frame.text
    .slice(1, -1)
    .replace(/[\r\n]/g, ' ')
    .trim()
  const text = `{${[given, ...added].filter(Boolean).join(',')}}`
  if (Buffer.byteLength(text) + AGE_BYTES <= MAX_MESSAGE_BYTES) return { text }
  throw new RpcError(RPC.invalidRequest, 'the message is over the limit of 1 MiB')
}

/** Small enough for a slow link, and well under mother's limit. */
const BATCH_BYTES = 512 * 1024

export interface Delivery {
  delivered: number
  refused: { reason: string; path: string }[]
  /** Why files still wait. */
  failure?: string
}

/** Empties the spool. A file goes only once each of its reports is committed on mother, or set aside. */
export async function deliver(spool: Spool, mother: Pick<Mother, 'report'>): Promise<Delivery> {
  const delivery: Delivery = { delivered: 0, refused: [] }
  const setAside = (report: string, reason: string): void => {
    delivery.refused.push({ reason, path: spool.setAside(report, reason) })
  }
  const isSound = (report: string): boolean => {
    try {
      checkCostReport(parseFrame({ text: report }))
      return true
    } catch (error) {
      setAside(report, `damaged in the spool: ${messageOf(error)}`)
      return false
    }
  }
  // Mother stores all of a call or none, and PostgreSQL does not say which value it refused. Halving finds it.
  const send = async (reports: string[]): Promise<void> => {
    try {
      await mother.report(reports)
      delivery.delivered += reports.length
    } catch (error) {
      if (!(error instanceof CallFailure && error.kind === 'invalid')) throw error
      if (reports.length === 1) return setAside(reports[0] as string, error.message)
      await send(reports.slice(0, reports.length >> 1))
      await send(reports.slice(reports.length >> 1))
    }
  }
  try {
    spool.sweep()
    for (const { reports, finished } of batchesOf(spool, (fault) => (delivery.failure = fault))) {
      const sound = reports.filter(isSound)
      if (sound.length > 0) await send(sound)
      for (const name of finished) spool.remove(name)
    }
  } catch (error) {
    delivery.failure = messageOf(error)
  }
  return delivery
}

/** `finished` are the files whose last report is in this batch or an earlier one. */
function* batchesOf(
  spool: Spool,
  onUnreadable: (fault: string) => void,
): Generator<{ reports: string[]; finished: string[] }> {
  let batch = { reports: [] as string[], finished: [] as string[] }
  let bytes = 0
  for (const name of spool.waiting()) {
    let reports: string[]
    try {
      reports = spool.read(name)
    } catch (error) {
      onUnreadable(`${name} in the spool cannot be read: ${messageOf(error)}`)
      continue
    }
    for (const report of reports) {
      if (bytes >= BATCH_BYTES) {
        yield batch
        batch = { reports: [], finished: [] }
        bytes = 0
      }
      batch.reports.push(report)
      bytes += Buffer.byteLength(report)
    }
    batch.finished.push(name)
  }
  yield batch
}
