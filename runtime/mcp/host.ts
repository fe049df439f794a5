import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { isJSONRPCRequest, type JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js'
import { errorReply, RPC, RpcError } from '../rpc/errors.ts'
import { isObject, type Request, readRequests, send } from '../rpc/requests.ts'
import { VERSION } from '../version.ts'
import { HOST_CLIENT_NAME } from './hosted-servers.ts'
import { toolCallOf } from './tool.ts'
import type { Toolbox } from './toolbox.ts'

/** Beyond this many unanswered requests, reading stops, so that a flood waits in the pipe and not in memory. */
const MAX_PENDING = 16

/** Serves MCP on stdio until stdin has closed and every request is answered. */
export async function serveMcp(toolbox: Toolbox): Promise<void> {
  const pending = new Set<unknown>()
  let onAnswer = (): void => {}
  const pendingBelow = async (count: number): Promise<void> => {
    while (pending.size >= count) await new Promise<void>((resolve) => (onAnswer = resolve))
  }
  const transport: Transport = {
    start: async () => {},
    close: async () => {},
    async send(message) {
      send(message)
      if ('id' in message && pending.delete(message.id)) onAnswer()
    },
  }
  await createServer(toolbox).connect(transport)

  for await (const request of readRequests('lines', () => {})) {
    if (request.method === 'notifications/cancelled') pending.delete(request.params?.requestId)
    if (request.id !== undefined) {
      const refusal = refusalOf(request)
      if (refusal) {
        send(errorReply(request.id, refusal))
        if (isOwnClient(request)) break
        continue
      }
      // Scripts do send every request with one id, and each must get its answer.
      while (pending.has(request.id)) await pendingBelow(pending.size)
      await pendingBelow(MAX_PENDING)
      pending.add(request.id)
    }
    transport.onmessage?.(request as JSONRPCMessage)
  }
  await pendingBelow(1)
  await toolbox.close()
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
