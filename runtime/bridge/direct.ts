// One tool over JSON-RPC, without the MCP host: it takes pretty-printed requests, and its exit code tells of any failure.

import { type Request, readRequests, send } from '../mcp/json-rpc.ts'
import { type Tool, toolCallOf, unknownTool } from '../mcp/tool.ts'
import { errorReply, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'

const PROTOCOL_VERSIONS = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05']
/** A caller that opened no session may be waiting for us to exit, with its end of stdin still open. */
const LINGER_MS = 2000

/** Returns whether every request succeeded. */
export async function serveDirect(tool: Tool): Promise<boolean> {
  let failed = false
  let answered = false
  let inSession = false
  const requests = readRequests('values', () => {
    failed = true
  })
  for (;;) {
    const next = await (answered && !inSession ? unlessQuiet(requests.next()) : requests.next())
    if (!next || next.done) break
    const request: Request = next.value
    if (request.id === undefined) continue
    inSession ||= request.method !== 'tools/call'
    try {
      await send({ jsonrpc: '2.0', id: request.id, result: await answer(tool, request) })
    } catch (error) {
      await send(errorReply(request.id, error))
      // Newer clients open with a method that we lack, and then fall back.
      failed ||= request.method !== 'server/discover'
    }
    answered = true
  }
  if (!answered && !failed)
    await send(errorReply(null, new RpcError(RPC.invalidRequest, 'there is no request on stdin')))
  return answered && !failed
}

/** Gives undefined once nothing at all has come in for a while. */
function unlessQuiet<Value>(next: Promise<Value>): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), LINGER_MS)
    const onInput = (): void => void timer.refresh()
    process.stdin.on('data', onInput)
    next.then(resolve, reject).finally(() => {
      clearTimeout(timer)
      process.stdin.off('data', onInput)
    })
  })
}

async function answer(tool: Tool, { method, params }: Request): Promise<object> {
  switch (method) {
    case 'initialize':
      return {
        protocolVersion: PROTOCOL_VERSIONS.find((known) => known === params?.protocolVersion) ?? PROTOCOL_VERSIONS[0],
        capabilities: { tools: {} },
        serverInfo: { name: 'node-register-mcp', version: VERSION },
      }
    case 'ping':
      return {}
    case 'tools/list':
      return { tools: [tool.definition] }
    case 'tools/call': {
      const { name, args } = toolCallOf(params)
      if (name !== tool.definition.name) throw unknownTool(name)
      return tool.call(args, {})
    }
    default:
      throw new RpcError(RPC.methodNotFound, 'Method not found')
  }
}
