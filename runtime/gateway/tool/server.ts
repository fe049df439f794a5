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
import { readCredentials, type Unlock } from '../keys/identity.ts'
import { abortable } from '../limits.ts'
import type { Log } from '../log.ts'
import { type PinStore, pinName } from '../pins.ts'
import type { Settings } from '../settings.ts'
import { type Admission, BYTES_PER_MS, type Hold, type Pace } from '../shares.ts'
import type { Connect } from '../ssh/connect.ts'
import { type Exit, execute, NotSent } from '../ssh/exec.ts'
import { Output } from '../ssh/output.ts'
import type { Lease, Pool, Use } from '../ssh/reuse.ts'
import type { Arguments, Ask, Result } from './definition.ts'
import { completeTarget, INSTRUCTIONS, readArguments, routeTo, SSH_EXEC } from './definition.ts'

type Request = RequestHandlerExtra<ServerRequest, ServerNotification>

const FORM_TIMEOUT_MS = 15 * 60_000
const PROGRESS_INTERVAL_MS = 1000
const LOGIN_WORK_MS = 6
// A message may quote what a caller or a host has sent.
const MAX_MESSAGE_LENGTH = 4000
// For all of a reply but the output, however it is escaped.
const ENVELOPE_BYTES = 64 * 1024
// Each server would otherwise build a validator of its own, which is most of a session's memory.
const jsonSchemaValidator = new AjvJsonSchemaValidator()

/** An HTTP request that carries a call, until the call has ended and its response has closed. */
export interface Exchange {
  user: string
  hold: Hold
  /** Aborts when the response closes, and so nobody will read a result any more. */
  closed: AbortSignal
  /** Keeps the exchange until the function that it returns is called. */
  keep(): () => void
  onEnd(work: () => void): void
}

/** Is told of each call. `end` is for the call's end. */
type OnCall = (id: RequestId, cancelled: AbortSignal) => { exchange: Exchange; end(): void }

export function createServer(shared: Shared, session: string, onCall: OnCall): Server {
  const server = new Server(
    { name: 'ssh-mcp', version: VERSION },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS, jsonSchemaValidator },
  )
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [SSH_EXEC] }))
  server.setRequestHandler(CallToolRequestSchema, ({ params }, request) => {
    if (params.name !== SSH_EXEC.name) {
      throw new McpError(ErrorCode.InvalidParams, `Unknown tool: ${params.name.slice(0, MAX_MESSAGE_LENGTH)}`)
    }
    const { exchange, end } = onCall(request.requestId, request.signal)
    const call: Call = {
      session,
      user: exchange.user,
      headers: request.requestInfo?.headers ?? {},
      arguments: params.arguments,
      ask: server.getClientCapabilities()?.elicitation?.form && askThrough(request, shared.admission.draining),
      audit: { key_fingerprint: null, target: null },
      output: new Output(shared.settings.maxOutputBytes, exchange.hold),
    }
    return runAndAudit(shared, call, request)
      .then((result) => reply(shared, result, call.output, exchange))
      .finally(end)
  })
  return server
}

async function runAndAudit(shared: Shared, call: Call, request: Request): Promise<Result> {
  const started = performance.now()
  const progress = reportProgress(request, started)
  let result: Result
  let outcome = 'ok'
  try {
    const exit = await shared.admission.admit(call.user, request.signal, (signal) => run(shared, call, signal))
    result = { ok: true, ...exit }
  } catch (error) {
    const { code, message, details } =
      error instanceof Failure ? error : new Failure('execution_failed', messageOf(error))
    result = { ok: false, error: { code, message: message.slice(0, MAX_MESSAGE_LENGTH) }, ...details }
    outcome = request.signal.aborted ? 'cancelled' : code
  }
  clearInterval(progress)
  const { exit_code, signal, may_still_run } = result
  const duration_ms = Math.round(performance.now() - started)
  shared.log('audit', SSH_EXEC.name, { ...call.audit, outcome, exit_code, signal, may_still_run, duration_ms })
  return result
}

async function reply(
  { settings, pace }: Shared,
  outcome: Result,
  output: Output,
  { user, closed }: Exchange,
): Promise<CallToolResult> {
  const limit = settings.maxReplyBytes - ENVELOPE_BYTES
  await pace(user, Math.min(limit, output.mostReplyBytes) / BYTES_PER_MS, closed)
  const result = { ...outcome, ...(output.state !== 'unsent' && output.text(limit)) }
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
  pace: Pace
  pool: Pool
  log: Log
  unlock: Unlock
  connect: Connect
}

/** Filled in as the call gets that far. */
interface Audit {
  key_fingerprint: string | null
  target: string | null
  jump?: string
  certificate_id?: string
  command?: string
  reused?: true
}

interface Call {
  session: string
  user: string
  headers: Parameters<typeof readCredentials>[0]
  arguments: Record<string, unknown> | undefined
  ask: Ask | undefined
  audit: Audit
  output: Output
}

/** One call of ssh_exec, from its headers and arguments to the command's end. */
async function run(shared: Shared, call: Call, signal: AbortSignal): Promise<Exit> {
  const { settings, pins, pool } = shared
  const credentials = readCredentials(call.headers)
  const args = readArguments(call.arguments)
  // Not by default, because people put secrets in commands. Never stdin.
  if (settings.auditCommands) call.audit.command = args.command
  const route = routeTo(await completeTarget(args, call.ask), args)
  const logins = route.map((hop) => `${hop.username}@${pinName([hop])}`)
  Object.assign(call.audit, { target: logins.pop(), jump: logins.join(',') || undefined })
  const use = { session: call.session, user: call.user, credentials, route }

  const runOver = async (lease: Lease): Promise<Exit> => {
    const exit = await runCommand(call, args, lease, signal).catch((error) => {
      lease.connection.close()
      throw error
    })
    pool.release(use, lease)
    return exit
  }

  // Read first, so that a damaged file stops the call before it takes a connection.
  pins.get(pinName(route))
  const kept = pool.take(use)
  if (kept?.connection.isPinned()) {
    Object.assign(call.audit, kept.audit, { reused: true })
    try {
      return await runOver(kept)
    } catch (error) {
      if (!(error instanceof NotSent)) throw error
      delete call.audit.reused
    }
  } else kept?.connection.close()
  return runOver(await logIn(shared, call, args, use, signal))
}

async function logIn(
  { settings, pace, pins, unlock, connect }: Shared,
  call: Call,
  args: Arguments,
  { credentials, route }: Use,
  signal: AbortSignal,
): Promise<Lease> {
  await pace(call.user, route.length * (LOGIN_WORK_MS + pins.msToPin(pinName(route))), signal)
  const identity = await unlock(credentials, signal)
  const audit = { key_fingerprint: identity.fingerprint, certificate_id: identity.certificate?.id }
  Object.assign(call.audit, audit)
  const seconds = Math.min(args.timeout_seconds, settings.loginSeconds)
  const connection = await connect(route, { user: call.user, identity, seconds }, signal)
  const reusableMs = Math.min(settings.reuseSeconds * 1000, (identity.certificate?.expires ?? Infinity) - Date.now())
  return { connection, audit, endsAt: performance.now() + reusableMs }
}

function runCommand({ output }: Call, args: Arguments, lease: Lease, signal: AbortSignal): Promise<Exit> {
  const seconds = args.timeout_seconds
  const reason = (): Failure => new Failure('timeout', `The command did not finish within ${seconds} s.`)
  return abortable({ signals: [signal], deadline: { seconds, reason } }, (limited) =>
    execute(lease.connection, args, output, limited),
  )
}
