// What a node says of itself when it registers.

import { existsSync } from 'node:fs'
import { hostname } from 'node:os'
import type { NODE_TYPES } from '../../bridge/register.ts'
import { isObject } from '../../mcp/json-rpc.ts'
import { HEARTBEAT_SECONDS } from '../../shared/names.ts'
import { describeEnding, runProcess } from '../../shared/process.ts'
import { findProgram, isMother } from '../../shared/system.ts'
import { withLastWords } from '../failure.ts'
import { type Facts, gatherFacts, LIVE_MEDIA } from './facts.ts'
import { machineId } from './machine-id.ts'
import { PROBE_TIMEOUT_MS } from './sources.ts'

const UPSTREAM_PROBE = 'clawdie-system-probe'
const UPSTREAM_HOSTNAME = 'clawdie-live'

export type NodeDescription = {
  hostname: string
  node_type: (typeof NODE_TYPES)[number]
  machine_id: string
  heartbeat_seconds: number
  hw_profile: Record<string, unknown> & { colibri: Facts }
}

/** In the form that mother takes. FreeBSD boots without a hostname where rc.conf gives none. */
export function nodeHostname(): string {
  return (
    hostname()
      .replace(/[^\w.-]/g, '-')
      .replace(/^[.-]+/, '') || 'unnamed'
  )
}

export async function describeNode(): Promise<NodeDescription> {
  const [facts, upstream, id] = await Promise.all([gatherFacts(), upstreamProfile(), machineId()])
  if (upstream.fault) facts.faults = [...(facts.faults ?? []), upstream.fault]
  const { colibri: displaced, ...profile } = upstream.profile ?? {}
  return {
    hostname: nodeHostname(),
    node_type: nodeType(facts),
    machine_id: id,
    heartbeat_seconds: HEARTBEAT_SECONDS,
    hw_profile: { ...profile, ...(displaced !== undefined && { clawdie_colibri: displaced }), colibri: facts },
  }
}

function nodeType({ root_on_usb, virtual }: Facts): NodeDescription['node_type'] {
  if (isMother()) return 'mother'
  if (root_on_usb || hostname() === UPSTREAM_HOSTNAME || LIVE_MEDIA.some(existsSync)) return 'live-usb'
  return virtual ? 'vps' : 'disk'
}

async function upstreamProfile(): Promise<{ profile?: Record<string, unknown>; fault?: string }> {
  if (!findProgram(UPSTREAM_PROBE)) return {}
  const { stdout, stderr, ...ending } = await runProcess(UPSTREAM_PROBE, [], { timeoutMs: PROBE_TIMEOUT_MS })
  const fault = ending.code === 0 ? undefined : withLastWords(`${UPSTREAM_PROBE} ${describeEnding(ending)}`, stderr)
  try {
    const profile = JSON.parse(stdout.trim())
    // Nesting too deep to write out again throws here, and not in the call.
    if (isObject(profile) && JSON.stringify(profile)) return { profile, fault }
  } catch {
    // Reported below.
  }
  return { fault: fault ?? `${UPSTREAM_PROBE} printed no JSON object` }
}
