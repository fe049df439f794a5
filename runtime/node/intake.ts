import { randomUUID } from 'node:crypto'
import { readCostReports } from '../bridge/cost-report.ts'
import { type Frame, MAX_MESSAGE_BYTES, parseFrame } from '../mcp/framing.ts'
import { isObject } from '../mcp/json-rpc.ts'
import { RPC, RpcError } from '../shared/errors.ts'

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
  const defaults = { ...sender, report_id: randomUUID(), finished_at: new Date().toISOString() }
  const added = Object.entries(defaults)
    .filter(([field]) => (report[field] ?? '') === '')
    .map(([field, value]) => `"${field}":${JSON.stringify(value)}`)
  // In valid JSON a line break is never part of a string. Of two fields with one name, the last counts.
  const given = frame.text
    .slice(1, -1)
    .replace(/[\r\n]/g, ' ')
    .trim()
  const text = `{${[given, ...added].filter(Boolean).join(',')}}`
  if (Buffer.byteLength(text) <= MAX_MESSAGE_BYTES) return { text }
  throw new RpcError(RPC.invalidRequest, 'the message is over the limit of 1 MiB')
}
