import { isMother } from '../../../runtime/node/mother.ts'
import type { Check } from '../check.ts'
import { account } from './account.ts'
import { agentCall } from './agent-call.ts'
import { allowlist } from './allowlist.ts'
import { authorizedKey } from './authorized-key.ts'
import { heartbeat } from './heartbeat.ts'
import { hostKey } from './host-key.ts'
import { mcpHost } from './mcp-host.ts'
import { multiplexing } from './multiplexing.ts'
import { nodeKey } from './node-key.ts'
import { reachable } from './reachable.ts'
import { registry } from './registry.ts'
import { runtime } from './runtime.ts'
import { spool } from './spool.ts'
import { sshConfig } from './ssh-config.ts'
import { sshd } from './sshd.ts'
import { tailscale } from './tailscale.ts'
import { tailscaleSsh } from './tailscale-ssh.ts'

const LOCAL = [account, runtime, mcpHost, spool, heartbeat]

/** Each comes after those that it rests on. A mother that is a node too has no way to herself. */
export const CHECKS: Check[] = isMother()
  ? LOCAL
  : [
      ...LOCAL,
      registry,
      nodeKey,
      sshConfig,
      tailscale,
      reachable,
      sshd,
      tailscaleSsh,
      hostKey,
      authorizedKey,
      allowlist,
      agentCall,
      multiplexing,
    ]
