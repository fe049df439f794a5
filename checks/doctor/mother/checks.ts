import type { Check } from '../check.ts'
import { account } from './account.ts'
import { accountUnlocked } from './account-unlocked.ts'
import { allowlist } from './allowlist.ts'
import { authorizedKey } from './authorized-key.ts'
import { bridgeConfig } from './bridge-config.ts'
import { capabilities } from './capabilities.ts'
import { configFolder } from './config-folder.ts'
import { connections } from './connections.ts'
import { databaseRole } from './database-role.ts'
import { grants } from './grants.ts'
import { hbaFile } from './hba-file.ts'
import { hostedServers } from './hosted-servers.ts'
import { keyConfinement } from './key-confinement.ts'
import { keyExpiry } from './key-expiry.ts'
import { loginShell } from './login-shell.ts'
import { maxStartups } from './max-startups.ts'
import { mcpHost } from './mcp-host.ts'
import { nodeRegister } from './node-register.ts'
import { peerAuth } from './peer-auth.ts'
import { penalties } from './penalties.ts'
import { postgresql } from './postgresql.ts'
import { privateKeys } from './private-keys.ts'
import { query } from './query.ts'
import { readOnly } from './read-only.ts'
import { registry } from './registry.ts'
import { roundTrip } from './round-trip.ts'
import { runtime } from './runtime.ts'
import { schema } from './schema.ts'
import { sshLogin } from './ssh-login.ts'
import { sshd } from './sshd.ts'
import { sshdDns } from './sshd-dns.ts'
import { sshdPolicy } from './sshd-policy.ts'
import { strictModes } from './strict-modes.ts'
import { tailscale } from './tailscale.ts'
import { tailscaleSsh } from './tailscale-ssh.ts'

/** Each comes after those that it rests on. */
export const CHECKS: Check[] = [
  tailscale,
  sshd,
  sshdPolicy,
  sshdDns,
  tailscaleSsh,
  account,
  accountUnlocked,
  strictModes,
  postgresql,
  connections,
  databaseRole,
  schema,
  capabilities,
  grants,
  hbaFile,
  peerAuth,
  query,
  readOnly,
  runtime,
  loginShell,
  configFolder,
  bridgeConfig,
  registry,
  mcpHost,
  hostedServers,
  nodeRegister,
  privateKeys,
  authorizedKey,
  keyConfinement,
  keyExpiry,
  maxStartups,
  penalties,
  sshLogin,
  allowlist,
  roundTrip,
]
