// A node's two calls: over SSH, or on a mother straight to its database.

import { storeCosts } from '../bridge/cost-report.ts'
import type { HiveDatabase } from '../bridge/database.ts'
import { registerTool } from '../bridge/register.ts'
import type { CallToolResult } from '../mcp/tool.ts'
import { RpcError } from '../shared/errors.ts'
import { isMother } from '../shared/system.ts'
import { withAges } from './clock.ts'
import { CallFailure, type RetryLimits, replyFailure, withLastWords, withRetries } from './failure.ts'
import { callOverSsh, replyIn } from './ssh.ts'

export interface Registered {
  hostname: string
  capabilities: Record<string, unknown>
}

/** Both throw a CallFailure, and both are safe to repeat. */
export interface Mother {
  register(node: Record<string, unknown>): Promise<Registered>
  /** Resolves once all of these JSON texts are committed. */
  report(reports: string[]): Promise<void>
}

/**
 * `lasting` lets ssh leave a connection for later calls. A heartbeat must not: it would hold memory on mother, and an
 * agent that shared it would be cut off when the service manager clears up after the heartbeat. Nor does it use
 * one that is there, because only a new connection learns of new host keys.
 */
export function reachMother(database: HiveDatabase, limits: RetryLimits, { lasting }: { lasting: boolean }): Mother {
  const once = isMother() ? onThisHost(database) : overSsh(lasting ? [] : ['-o', 'ControlPath=none'])
  return {
    register: (node) => withRetries(limits, () => once.register(node)),
    report: (reports) => withRetries(limits, () => once.report(withAges(reports))),
  }
}

function overSsh(options: string[]): Mother {
  const unexpected = (stdout: string): CallFailure =>
    new CallFailure('broken', withLastWords('mother did not answer as the bridge does', stdout))
  return {
    async register(node) {
      const params = { name: 'node_register', arguments: node }
      const request = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`
      const stdout = await callOverSsh('node_register', request, options)
      try {
        return registeredIn(replyIn(stdout)?.result as CallToolResult)
      } catch {
        throw unexpected(stdout)
      }
    },
    async report(reports) {
      const stdout = await callOverSsh('report-task-cost', `${reports.join('\n')}\n`, options)
      if (!/^INSERT 0 \d+$/m.test(stdout)) throw unexpected(stdout)
    },
  }
}

function onThisHost(database: HiveDatabase): Mother {
  return {
    register: (node) => registerTool(database, {}).call(node, {}).then(registeredIn, asFailure),
    report: (reports) => storeCosts(database, {}, reports).then(() => {}, asFailure),
  }
}

function registeredIn({ content: [block] }: CallToolResult): Registered {
  return JSON.parse(block?.type === 'text' ? block.text : '')
}

function asFailure(error: unknown): never {
  throw error instanceof RpcError ? replyFailure(error) : error
}
