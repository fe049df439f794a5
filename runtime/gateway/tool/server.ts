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
import { abortable } from '../abort.ts'
import { Failure } from '../failure.ts'
import { log } from '../log.ts'
import { openPool } from '../ssh/reuse.ts'
import { INSTRUCTIONS, SSH_EXEC } from './definition.ts'
import type { Ask } from './elicit.ts'
import { type Audit, type Call, run, type Shared } from './run.ts'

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
  let result: Record<string, unknown>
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
  log('audit', SSH_EXEC.name, { ...audit, outcome, exit_code, signal, may_still_run, duration_ms })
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
