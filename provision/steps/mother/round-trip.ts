import { messageOf } from '../../../runtime/shared/errors.ts'
import { NotYet, Obstacle } from '../../engine/obstacle.ts'
import { kitCommand } from '../../host/kit.ts'
import { PROBE_KEY_FILE, probeKeyPair } from '../../keys/mother-keys.ts'
import { admissionCommand } from '../../sshd/advice.ts'
import { type Call, type CallResult, withSsh, withStockSsh } from '../../sshd/client.ts'
import { describeRefusals, sshdPolicy } from '../../sshd/policy.ts'
import { hostKeys, localEndpoint, localSshdSettings } from '../../sshd/settings.ts'

const ROUND_TRIP_TIMEOUT_MS = 45_000
/** How many calls the doctor makes at once. */
const SESSIONS_NEEDED = 6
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

/** Logs in to this mother with the probe key, whose calls are rolled back. */
export async function withProbe<Result>(timeoutMs: number, work: (call: Call) => Promise<Result>): Promise<Result> {
  const privateKey = probeKeyPair()?.privateKey
  if (!privateKey) throw new NotYet('there is no probe key')
  const login = { ...(await localEndpoint()), privateKey, hostKeys: await hostKeys(), timeoutMs }
  const viaStockSsh = (): Promise<Result> => withStockSsh(login, PROBE_KEY_FILE, work)
  if (Number((await localSshdSettings()).get('maxsessions')) < SESSIONS_NEEDED) return viaStockSsh()
  // ssh2 is much quicker, and lacks the newest algorithms.
  return withSsh(login, work).catch((error) =>
    /no matching/.test(messageOf(error)) ? viaStockSsh() : Promise.reject(error),
  )
}

/** Gives the capabilities that a registration's reply holds, and throws what went wrong instead. */
export function capabilitiesIn(reply: CallResult): Record<string, unknown> {
  try {
    return JSON.parse(JSON.parse(reply.stdout).result.content[0].text).capabilities
  } catch {
    throw failureOf('node_register', reply)
  }
}

export function failureOf(command: string, { code, stdout, stderr }: CallResult): Error {
  const said = `${stdout}${stderr}`.trim()
  const message = /"message":("(?:[^"\\]|\\.)*")/.exec(said)?.[1]
  return new Error(
    `${command} failed: ${message ? JSON.parse(message) : said.slice(-500) || `no output, exit ${code}`}`,
  )
}

/** Registers through the MCP host and reports a cost, and throws unless both work. */
export async function trySamples(call: Call): Promise<void> {
  const [registration, report] = await Promise.all([
    call('', SAMPLE_REGISTRATION),
    call('report-task-cost', SAMPLE_REPORT),
  ])
  if (!capabilitiesIn(registration).inference_tier) throw new Error('the node got no capabilities')
  if (report.code !== 0 || report.stdout !== 'INSERT 0 1\n') throw failureOf('report-task-cost', report)
}

/** The same over real SSH. Returns what it proved. */
export async function proveRoundTrip(): Promise<string> {
  // Trying anyway would earn a penalty, or under a ForceCommand store the samples for good.
  const { local } = await sshdPolicy()
  if (local.refusals.length > 0) {
    const problem = `the SSH round trip cannot be made from ${local.address}: ${describeRefusals(local.refusals)}`
    throw new Obstacle(problem, `Let mother call herself: ${admissionCommand(local.refusals, [local.address])}`)
  }
  try {
    await withProbe(ROUND_TRIP_TIMEOUT_MS, trySamples)
  } catch (error) {
    throw new Obstacle(`the SSH round trip failed: ${messageOf(error)}`, `Find the cause: ${kitCommand('doctor')}`)
  }
  return 'a registration and a cost report went through sshd, and were rolled back'
}
