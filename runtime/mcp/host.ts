// MCP on stdio, for one caller. Whatever it sends or fails to read waits in the pipe, and not in memory.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { isJSONRPCRequest } from '@modelcontextprotocol/sdk/types.js'
import { errorReply, type RequestId, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { HOST_CLIENT_NAME } from './hosted.ts'
import { idIn, isObject, MAX_MESSAGE_BYTES, type Request, readRequests, send } from './json-rpc.ts'
import { type CallOptions, toolCallOf } from './tool.ts'
import type { Toolbox } from './toolbox.ts'

/** Beyond this much work for built-in tools, reading stops. */
const BUILT_IN = { calls: 16, bytes: MAX_MESSAGE_BYTES }
/** Other requests may wait for a server that hangs. Beyond this much they are refused, and so hold up nothing. */
const RELAYED = { calls: 64, bytes: 8 * MAX_MESSAGE_BYTES }
const LISTENER_CHECK_MS = 5000

/** It counts until its work is over and its answer is written, also once it is cancelled. */
interface Pending {
  limits: typeof RELAYED
  bytes: number
  cancel: AbortController
}

/** Serves MCP on stdio until stdin has closed and every request is answered. */
export async function serveMcp(toolbox: Toolbox): Promise<void> {
  const pending = new Map<RequestId | undefined, Pending>()
  let onAnswer = (): void => {}
  const waitWhile = async (busy: () => boolean): Promise<void> => {
    if (!busy()) return
    // Only a write tells that the caller is gone. JSON allows a space ahead of the next message.
    const check = setInterval(() => process.stdout.writableNeedDrain || process.stdout.write(' '), LISTENER_CHECK_MS)
    while (busy()) await new Promise<void>((resolve) => (onAnswer = resolve))
    clearInterval(check)
  }
  const isFull = (limits: Pending['limits']): boolean => {
    const calls = [...pending.values()].filter((call) => call.limits === limits)
    return calls.length >= limits.calls || calls.reduce((sum, { bytes }) => sum + bytes, 0) >= limits.bytes
  }
  const follow = async (id: RequestId, call: Pending, result: Promise<object>): Promise<void> => {
    pending.set(id, call)
    const reply = await result.then(
      (result) => ({ jsonrpc: '2.0', id, result }),
      (error) => errorReply(id, error),
    )
    if (!call.cancel.signal.aborted) await send(reply)
    pending.delete(id)
    onAnswer()
  }
  toolbox.onToolsChanged = () => void send({ jsonrpc: '2.0', method: 'notifications/tools/list_changed' })
  let askSdk: Awaited<ReturnType<typeof startSdk>> | undefined

  for await (const request of readRequests('lines', () => {})) {
    const { id, method, params, json } = request
    if (id === undefined) {
      if (method === 'notifications/cancelled')
        pending.get(idIn(json.fields().params?.fields().requestId))?.cancel.abort()
      continue
    }
    if (isOwnClient(request)) {
      await send(errorReply(id, new RpcError(RPC.invalidRequest, 'this entry leads back to the bridge')))
      break
    }
    // Scripts do send every request with one id, and expect the answers in order.
    await waitWhile(() => pending.has(id))
    if (method !== 'tools/call' && method !== 'tools/list') {
      askSdk ??= await startSdk()
      await send({ ...(await askSdk(request)), id })
      continue
    }
    const limits = method === 'tools/call' && !toolbox.relays(params?.name) ? BUILT_IN : RELAYED
    if (limits === BUILT_IN) await waitWhile(() => isFull(BUILT_IN))
    // A call that was just cancelled, or answered, gives up its place within a turn.
    else if (isFull(RELAYED)) await nextTurn()
    if (isFull(limits)) await send(errorReply(id, tooMany()))
    else {
      const call = { limits, bytes: Buffer.byteLength(json.text), cancel: new AbortController() }
      void follow(id, call, answer(toolbox, request, call.cancel.signal))
    }
  }
  await waitWhile(() => pending.size > 0)
  await toolbox.close()
}

function tooMany(): RpcError {
  return new RpcError(
    RPC.invalidRequest,
    `this session is over the limit of ${RELAYED.calls} calls to hosted tools at once, or of 8 MiB for their requests`,
  )
}

function isOwnClient({ method, params }: Request): boolean {
  return method === 'initialize' && isObject(params?.clientInfo) && params.clientInfo.name === HOST_CLIENT_NAME
}

/** It awaits nothing, so that only the text of a request stays in memory while its call waits. */
async function answer(toolbox: Toolbox, request: Request, signal: AbortSignal): Promise<object> {
  if (request.method === 'tools/list') return toolbox.list().then((tools) => ({ tools }))
  const { params } = request.json.fields()
  const progressToken = params?.fields()._meta?.fields().progressToken
  const onprogress: CallOptions['onprogress'] = (progress) => {
    if (progressToken)
      void send({ jsonrpc: '2.0', method: 'notifications/progress', params: { ...progress, progressToken } })
  }
  return toolbox.call(toolCallOf(request.params).name, { params, signal, onprogress })
}

/** The SDK's server answers all but the tools' requests, one at a time. Those it would parse, and so change. */
async function startSdk(): Promise<(request: Request) => Promise<object>> {
  let onReply = (_: object): void => {}
  const transport: Transport = { start: async () => {}, close: async () => {}, send: async (reply) => onReply(reply) }
  const capabilities = { tools: { listChanged: true } }
  await new Server({ name: 'colibri-mcp', version: VERSION }, { capabilities }).connect(transport)
  return async ({ method, params }) => {
    const message = { jsonrpc: '2.0', id: 1, method, params }
    // The SDK would drop such a request without an answer.
    if (!isJSONRPCRequest(message))
      return errorReply(null, new RpcError(RPC.invalidParams, 'params._meta: is not as MCP defines it'))
    return new Promise((resolve) => {
      onReply = resolve
      transport.onmessage?.(message)
    })
  }
}
