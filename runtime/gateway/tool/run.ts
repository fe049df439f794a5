// One call of ssh_exec, from its headers and arguments to the command's end.
import { abortable } from '../abort.ts'
import { Failure } from '../failure.ts'
import { type Credentials, readCredentials } from '../keys/credentials.ts'
import { unlock } from '../keys/unlock.ts'
import type { PinStore } from '../pins/store.ts'
import type { Settings } from '../settings.ts'
import { connect } from '../ssh/connect.ts'
import { type Completion, execute, NotSent } from '../ssh/exec.ts'
import type { Lease, Pool } from '../ssh/reuse.ts'
import { pinName, type Target } from '../target.ts'
import type { Admission } from './admission.ts'
import { type Arguments, readArguments } from './arguments.ts'
import { type Ask, completeTarget } from './elicit.ts'

/** What all sessions share. */
export interface Shared {
  settings: Settings
  pins: PinStore
  admission: Admission
  program: string
}

/** Filled in as the call gets that far. */
export interface Audit {
  key_fingerprint: string | null
  target: string | null
  reused?: true
}

export interface Call {
  headers: Parameters<typeof readCredentials>[0]
  arguments: unknown
  ask: Ask | undefined
  pool: Pool
  audit: Audit
  signal: AbortSignal
}

export async function run(shared: Shared, call: Call): Promise<Completion> {
  const credentials = readCredentials(call.headers)
  const args = readArguments(call.arguments)
  const target = await completeTarget(args, call.ask)
  const name = pinName(target.host, target.port)
  call.audit.target = `${target.username}@${name}`

  const runOver = async (lease: Lease): Promise<Completion> => {
    const completion = await runCommand(shared, call, args, lease).catch((error) => {
      lease.connection.close()
      throw error
    })
    call.pool.release(credentials, target, lease)
    return completion
  }

  // Read first, so that a damaged file stops the call, and a forgotten pin ends the connections made under it.
  const pinned = shared.pins.get(name)
  const kept = call.pool.take(credentials, target)
  if (kept && kept.connection.hostKey === pinned) {
    Object.assign(call.audit, { key_fingerprint: kept.fingerprint, reused: true })
    try {
      return await runOver(kept)
    } catch (error) {
      if (!(error instanceof NotSent)) throw error
      delete call.audit.reused
    }
  } else kept?.connection.close()
  return runOver(await logIn(shared, call, args, credentials, target))
}

async function logIn(
  { program, pins }: Shared,
  { audit, signal }: Call,
  { timeoutSeconds: seconds }: Arguments,
  credentials: Credentials,
  target: Target,
): Promise<Lease> {
  const identity = await unlock(credentials, program, signal)
  audit.key_fingerprint = identity.fingerprint
  const reason = (): Failure =>
    new Failure('timeout', `Could not log in to ${audit.target} within ${seconds} s, so nothing was run.`)
  const connection = await abortable({ signals: [signal], deadline: { seconds, reason } }, (limited) =>
    connect(target, identity, pins, limited),
  )
  return { connection, fingerprint: identity.fingerprint, loggedInAt: performance.now() }
}

function runCommand({ settings }: Shared, { signal }: Call, args: Arguments, lease: Lease): Promise<Completion> {
  const seconds = args.timeoutSeconds
  const reason = (): Failure => new Failure('timeout', `The command did not finish within ${seconds} s.`)
  return abortable({ signals: [signal], deadline: { seconds, reason } }, (limited) =>
    execute(lease.connection, args.command, settings.maxOutputBytes, limited),
  )
}
