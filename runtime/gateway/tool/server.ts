// The MCP server of one session. It holds no credentials: each call reads those of its own request.

import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js'
import {
  CallToolRequestSchema,
  type CallToolResult,
  ElicitResultSchema,
  ErrorCode,
  ListToolsRequestSchema,
  McpError,
  type RequestId,
  type ServerNotification,
  type ServerRequest,
} from '@modelcontextprotocol/sdk/types.js'
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv'
import { messageOf } from '../../shared/errors.ts'
import { VERSION } from '../../shared/names.ts'
import { Failure } from '../failure.ts'
import type { Unlock } from '../keys/identity.ts'
import { type Credentials, readCredentials } from '../keys/identity.ts'
import { type Admission, abortable } from '../limits.ts'
import type { Log } from '../log.ts'
import { type PinStore, pinName } from '../pins.ts'
import type { Settings } from '../settings.ts'
import type { Connect } from '../ssh/connect.ts'
import { type Completion, execute, NotSent } from '../ssh/exec.ts'
import type { Target } from '../ssh/login.ts'
import { type Lease, openPool, type Pool } from '../ssh/reuse.ts'
import type { Result } from './definition.ts'
import { type Arguments, type Ask, completeTarget, INSTRUCTIONS, readArguments, SSH_EXEC } from './definition.ts'

type Request = RequestHandlerExtra<ServerRequest, ServerNotification>

const FORM_TIMEOUT_MS = 15 * 60_000
const PROGRESS_INTERVAL_MS = 1000
// Each server would otherwise build a validator of its own, which is most of a session's memory.
const jsonSchemaValidator = new AjvJsonSchemaValidator()

/** `onCall` is told of each call, and returns what to do at its end. */
export function createServer(shared: Shared, onCall: (id: RequestId, cancelled: AbortSignal) => () => void): Server {
  const server = new Server(
    { name: 'ssh-mcp', version: VERSION },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS, jsonSchemaValidator },
  )
  const pool = openPool(shared.settings.reuseSeconds)
  server.onclose = pool.close
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [SSH_EXEC] }))
  server.setRequestHandler(CallToolRequestSchema, ({ params }, request) => {
    if (params.name !== SSH_EXEC.name) throw new McpError(ErrorCode.InvalidParams, `Unknown tool: ${params.name}`)
    const ask = server.getClientCapabilities()?.elicitation?.form && askThrough(request, shared.admission.draining)
    const call = { headers: request.requestInfo?.headers ?? {}, arguments: params.arguments, ask, pool }
    return answer(shared, call, request).finally(onCall(request.requestId, request.signal))
  })
  return server
}

async function answer(shared: Shared, call: Omit<Call, 'audit' | 'signal'>, request: Request): Promise<CallToolResult> {
  const started = performance.now()
  const audit: Audit = { key_fingerprint: null, target: null }
  const progress = reportProgress(request, started)
  let result: Result
  let outcome = 'ok'
  try {
    const completion = await shared.admission.admit(request.signal, (signal) => run(shared, { ...call, audit, signal }))
    result = { ok: true, ...completion }
  } catch (error) {
    const { code, message, details } =
      error instanceof Failure ? error : new Failure('execution_failed', messageOf(error))
    result = { ok: false, error: { code, message }, ...details }
    outcome = request.signal.aborted ? 'cancelled' : code
  }
  clearInterval(progress)
  // The command is left out, because people put secrets in commands.
  const { exit_code, signal, may_still_run } = result
  const duration_ms = Math.round(performance.now() - started)
  shared.log('audit', SSH_EXEC.name, { ...audit, outcome, exit_code, signal, may_still_run, duration_ms })
  return { content: [{ type: 'text', text: JSON.stringify(result) }], structuredContent: result, isError: !result.ok }
}

/** Also while a form is open, since progress is what keeps a client from timing out. */
function reportProgress(request: Request, started: number): NodeJS.Timeout | undefined {
  const progressToken = request._meta?.progressToken
  if (progressToken === undefined) return undefined
  return setInterval(() => {
    const progress = Math.round(performance.now() - started) / 1000
    const params = { progressToken, progress, message: `Running for ${Math.round(progress)} s` }
    request.sendNotification({ method: 'notifications/progress', params }).catch(() => {})
  }, PROGRESS_INTERVAL_MS)
}

/** A shutdown does not wait for a person. */
function askThrough(request: Request, draining: AbortSignal): Ask {
  return (params) =>
    abortable({ signals: [request.signal, draining] }, (signal) =>
      request.sendRequest({ method: 'elicitation/create', params }, ElicitResultSchema, {
        signal,
        timeout: FORM_TIMEOUT_MS,
      }),
    )
}

/** What all sessions share. */
export interface Shared {
  settings: Settings
  pins: PinStore
  admission: Admission
  log: Log
  unlock: Unlock
  connect: Connect
}

/** Filled in as the call gets that far. */
interface Audit {
  key_fingerprint: string | null
  target: string | null
  reused?: true
}

interface Call {
  headers: Parameters<typeof readCredentials>[0]
  arguments: Record<string, unknown> | undefined
  ask: Ask | undefined
  pool: Pool
  audit: Audit
  signal: AbortSignal
}

/** One call of ssh_exec, from its headers and arguments to the command's end. */
async function run(shared: Shared, call: Call): Promise<Completion> {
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
  { unlock, connect }: Shared,
  { audit, signal }: Call,
  { timeout_seconds: seconds }: Arguments,
  credentials: Credentials,
  target: Target,
): Promise<Lease> {
  const identity = await unlock(credentials, signal)
  audit.key_fingerprint = identity.fingerprint
  const reason = (): Failure =>
    new Failure('timeout', `Could not log in to ${audit.target} within ${seconds} s, so nothing was run.`)
  const connection = await abortable({ signals: [signal], deadline: { seconds, reason } }, (limited) =>
    connect(target, identity, limited),
  )
  return { connection, fingerprint: identity.fingerprint, loggedInAt: performance.now() }
}

function runCommand({ settings }: Shared, { signal }: Call, args: Arguments, lease: Lease): Promise<Completion> {
  const seconds = args.timeout_seconds
  const reason = (): Failure => new Failure('timeout', `The command did not finish within ${seconds} s.`)
  return abortable({ signals: [signal], deadline: { seconds, reason } }, (limited) =>
    execute(lease.connection, args.command, settings.maxOutputBytes, limited),
  )
}
