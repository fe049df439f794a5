export type Role = 'mother' | 'node'

export interface Explanation {
  /** The checks to run. Undefined, for all of them, where the text tells nothing about this host. */
  suspects?: string[]
  /** Checks that can cause it, and that only the other side has. */
  elsewhere: string[]
  isKnown: boolean
}

interface Symptom extends Partial<Record<Role, string>> {
  text: RegExp
}

/** The words of ssh, PostgreSQL, the bridge and the shell, with the ids of the checks on each side. */
export const SYMPTOMS: Symptom[] = [
  {
    text: /permission denied \(|permission denied, please|^\W*permission denied\W*$|publickey|authentication (failures|methods failed)/i,
    mother: 'sshd-policy account account-unlocked strict-modes authorized-key key-expiry ssh-login',
    node: 'node-key ssh-config authorized-key',
  },
  {
    text: /libcrypto|unprotected private key|bad permissions|invalid format|identity file|no such identity|load key/i,
    node: 'node-key',
  },
  {
    text: /bad owner or permissions|bad configuration option|control ?socket|unix_listener|mux_client/i,
    node: 'ssh-config multiplexing',
  },
  {
    text: /connection refused|ECONNREFUSED/i,
    mother: 'tailscale sshd postgresql penalties',
    node: 'tailscale reachable sshd',
  },
  {
    text: /could not resolve|name or service not known|no route to host|unreachable/i,
    mother: 'tailscale seed-address',
    node: 'ssh-config tailscale reachable',
  },
  {
    text: /host key|identification has changed/i,
    mother: 'tailscale-ssh host-keys',
    node: 'tailscale tailscale-ssh host-key',
  },
  { text: /tailscale|tailnet/i, mother: 'tailscale tailscale-ssh', node: 'tailscale tailscale-ssh' },
  {
    text: /kex_exchange_identification|connection (reset|closed)|maxstartups|not allowed at this time|penalt|fail2ban/i,
    mother: 'sshd sshd-policy max-startups penalties account-unlocked ssh-login',
    node: 'sshd authorized-key',
  },
  { text: /account is currently not available/i, mother: 'login-shell' },
  { text: /account has expired|password (has expired|change required)|account is locked/i, mother: 'account-unlocked' },
  {
    text: /key .*(has expired|is revoked|is unknown|in authorized_keys)|outdated limits/i,
    mother: 'authorized-key key-confinement key-expiry',
    node: 'authorized-key',
  },
  { text: /rejected:(?! the key)/i, mother: 'sshd-policy login-shell allowlist', node: 'allowlist' },
  {
    text: /MCP server returned error|node_register failed/i,
    mother: 'node-register hosted-servers round-trip',
    node: 'allowlist agent-call',
  },
  { text: /peer authentication|pg_hba|password authentication failed/i, mother: 'hba-file peer-auth' },
  { text: /permission denied for /i, mother: 'grants' },
  { text: /role .*(does not exist|not permitted to log in)/i, mother: 'database-role' },
  { text: /(relation|column|function|database) .*does not exist/i, mother: 'schema' },
  { text: /too many (clients|connections)|connection slots|53300/i, mother: 'connections' },
  { text: /no space left|disk (is )?full|could not extend file/i, mother: 'disk' },
  { text: /daily quota/i, mother: 'key-quota' },
  { text: /read-only transaction|during recovery|standby/i, mother: 'read-only' },
  { text: /PostgreSQL.* is down|\.s\.PGSQL|database system is|bridge\.json/i, mother: 'disk postgresql bridge-config' },
  {
    text: /\bhangs?\b|\bhanging\b|no (response|answer)/i,
    mother: 'replication mcp-host hosted-servers query ssh-login allowlist',
    node: 'reachable multiplexing',
  },
  {
    text: /time-?out|timed out/i,
    mother: 'tailscale sshd-dns hosted-servers query ssh-login',
    node: 'tailscale reachable sshd multiplexing',
  },
  { text: /capabilities/i, mother: 'capabilities' },
  { text: /no tools from|there is no tool|external-mcp\.json/i, mother: 'registry hosted-servers', node: 'registry' },
  {
    text: /cannot find module|not found|no such file or directory/i,
    mother: 'runtime login-shell mcp-host allowlist',
    node: 'runtime mcp-host',
  },
]

export function explain(text: string, role: Role, checks: { id: string }[]): Explanation {
  // The end of a pasted log is where the error is.
  const symptoms = SYMPTOMS.filter((symptom) => symptom.text.test(text.slice(-4000)))
  const idsOn = (side: Role): string[] => [...new Set(symptoms.flatMap((symptom) => symptom[side]?.split(' ') ?? []))]
  const suspects = checks.map(({ id }) => id).filter((id) => idsOn(role).includes(id))
  return {
    suspects: suspects.length > 0 ? suspects : undefined,
    elsewhere: idsOn(role === 'mother' ? 'node' : 'mother'),
    isKnown: symptoms.length > 0,
  }
}
