// A registration and a cost report that try the bridge out. With the test key they are rolled back.

import { replyIn } from '../../../runtime/node/ssh.ts'
import type { Output } from '../../../runtime/shared/process.ts'
import { describeEnding } from '../../../runtime/shared/process.ts'
import type { Call } from '../../sshd/client.ts'

const HOSTNAME = 'colibri-probe.invalid'

export const SAMPLE_REGISTRATION = `${JSON.stringify({
  jsonrpc: '2.0',
  id: 1,
  method: 'tools/call',
  params: {
    name: 'node_register',
    arguments: { hostname: HOSTNAME, hw_profile: { colibri: { ram_gb: 32, gpus: [] } } },
  },
})}\n`

export const SAMPLE_REPORT = JSON.stringify({
  node_hostname: HOSTNAME,
  // An adopted mother's column may be a uuid.
  task_id: '00000000-0000-0000-0000-000000000000',
  provider: 'probe',
  model: 'probe',
  input_tokens: 0,
  output_tokens: 0,
  cost_usd: 0,
  success: true,
})

/** Gives the capabilities that a registration's reply holds, and throws what went wrong instead. */
export function capabilitiesIn(reply: Output): Record<string, unknown> {
  try {
    return JSON.parse(JSON.parse(reply.stdout).result.content[0].text).capabilities
  } catch {
    throw failureOf('node_register', reply)
  }
}

export function requireRatedNode(reply: Output): void {
  if (!capabilitiesIn(reply).inference_tier) throw new Error('the sample node got no capabilities')
}

export function requireStoredReport(reply: Output): void {
  if (reply.code !== 0 || reply.stdout !== 'INSERT 0 1\n') throw failureOf('report-task-cost', reply)
}

function failureOf(command: string, { stdout, stderr, ...ending }: Output): Error {
  const said = `${stdout}\n${stderr}`.trim()
  const cause =
    replyIn(said)?.error?.message ?? (said.slice(-500) || `it printed nothing, and ${describeEnding(ending)}`)
  return new Error(`${command} failed: ${cause}`)
}

/** Registers through the MCP host and reports a cost, and throws unless both work. */
export async function trySamples(call: Call): Promise<void> {
  const [registration, report] = await Promise.all([
    call('', SAMPLE_REGISTRATION),
    call('report-task-cost', SAMPLE_REPORT),
  ])
  requireRatedNode(registration)
  requireStoredReport(report)
}

/** For a standby. */
export async function requireTryLater(call: Call): Promise<void> {
  const reply = await call('report-task-cost', SAMPLE_REPORT)
  if (!/read-only transaction/.test(replyIn(reply.stderr)?.error?.message ?? ''))
    throw failureOf('report-task-cost', reply)
}
