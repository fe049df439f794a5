import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { isJSONRPCRequest, type JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js'
import { errorReply, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { isObject, type Request, readRequests, send } from './json-rpc.ts'
import { toolCallOf } from './tool.ts'
import type { Toolbox } from './toolbox.ts'
import { HOST_CLIENT_NAME } from './toolbox.ts'

/** Beyond this many calls of built-in tools, reading stops, so that a flood waits in the pipe and not in memory. */
const MAX_BUILT_IN_CALLS = 16
/** Other requests may wait for a hosted server that hangs. Past this many they are refused, and so hold up nothing. */
const MAX_OTHER_REQUESTS = 64
const LISTENER_CHECK_MS = 5000

/** Serves MCP on stdio until stdin has closed and every request is answered. */
export async function serveMcp(toolbox: Toolbox): Promise<void> {
  const builtInCalls = new Set<unknown>()
  const otherRequests = new Set<unknown>()
  let onAnswer = (): void => {}
  const waitWhile = async (busy: () => boolean): Promise<void> => {
    // Only a write tells that the caller is gone. JSON allows a space ahead of the next message.
    const check = setInterval(() => process.stdout.write(' '), LISTENER_CHECK_MS)
    while (busy()) await new Promise<void>((resolve) => (onAnswer = resolve))
    clearInterval(check)
  }
  const settle = (id: unknown): void => {
    if (builtInCalls.delete(id) || otherRequests.delete(id)) onAnswer()
  }
  const transport: Transport = {
    start: async () => {},
    close: async () => {},
    async send(message) {
      send(message)
      if ('id' in message) settle(message.id)
    },
  }
  await createServer(toolbox).connect(transport)

  for await (const request of readRequests('lines', () => {})) {
    const { id, method, params } = request
    if (method === 'notifications/cancelled') settle(params?.requestId)
    if (id !== undefined) {
      const isBuiltIn = method === 'tools/call' && toolbox.isBuiltIn(params?.name)
      const mayHang = !isBuiltIn && method.startsWith('tools/')
      const refusal = mayHang && otherRequests.size >= MAX_OTHER_REQUESTS ? tooMany() : refusalOf(request)
      if (refusal) {
        send(errorReply(id, refusal))
        if (isOwnClient(request)) break
        continue
      }
      // Scripts do send every request with one id, and each must get its answer.
      await waitWhile(() => builtInCalls.has(id) || otherRequests.has(id))
      const pending = mayHang ? otherRequests : builtInCalls
      await waitWhile(() => builtInCalls.size >= MAX_BUILT_IN_CALLS)
      pending.add(id)
    }
    transport.onmessage?.(request as JSONRPCMessage)
  }
  await waitWhile(() => builtInCalls.size + otherRequests.size > 0)
  await toolbox.close()
}

function tooMany(): RpcError {
  return new RpcError(
    RPC.invalidRequest,
    `this session is over the limit of ${MAX_OTHER_REQUESTS} calls to hosted tools at once`,
  )
}

function isOwnClient({ method, params }: Request): boolean {
  return method === 'initialize' && isObject(params?.clientInfo) && params.clientInfo.name === HOST_CLIENT_NAME
}

function refusalOf(request: Request): RpcError | undefined {
  if (isOwnClient(request)) return new RpcError(RPC.invalidRequest, 'this entry leads back to the bridge')
  // The SDK would drop such a request without an answer.
  if (!isJSONRPCRequest(request)) return new RpcError(RPC.invalidParams, 'params._meta: is not as MCP defines it')
  return undefined
}

function createServer(toolbox: Toolbox): Server {
  const server = new Server(
    { name: 'colibri-mcp', version: VERSION },
    { capabilities: { tools: { listChanged: true } } },
  )
  toolbox.onLateTools = () => void server.sendToolListChanged()
  // The typed handlers would answer bad parameters with a dump of the schema's complaints, under the wrong code.
  server.fallbackRequestHandler = async ({ method, params }, { signal, sendNotification }) => {
    if (method === 'tools/list') return { tools: await toolbox.list() }
    if (method !== 'tools/call') throw new RpcError(RPC.methodNotFound, 'Method not found')
    const { name, args } = toolCallOf(params)
    const progressToken = params?._meta?.progressToken
    const onprogress = (progress: { progress: number }): void => {
      if (progressToken === undefined) return
      void sendNotification({ method: 'notifications/progress', params: { ...progress, progressToken } })
    }
    return (await toolbox.find(name)).call(args, { signal, onprogress })
  }
  return server
}
