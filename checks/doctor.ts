// Finds and fixes what is broken: npx zx checks/doctor.ts
// Without --fix it only reads. docs/troubleshooting.md says what each check looks at.

import { existsSync } from 'node:fs'
import { Option } from 'commander'
import { command, confirmer, EXIT, runCommand } from '../provision/cli/command.ts'
import { jsonOption, yesOption } from '../provision/cli/options.ts'
import { Obstacle } from '../provision/engine/obstacle.ts'
import { requireRoot } from '../provision/host/accounts.ts'
import { kitCommand } from '../provision/host/kit.ts'
import { BRIDGE_CONFIG, FORCED_COMMAND, LOGIN_SHELL, MCP_HOST, REGISTRY } from '../runtime/shared/names.ts'
import { isMother } from '../runtime/shared/system.ts'
import type { Check } from './doctor/check.ts'
import type { Context } from './doctor/context.ts'
import type { Result } from './doctor/examine.ts'
import { examine, isHealthy } from './doctor/examine.ts'
import type { Role } from './doctor/explain.ts'
import { explain } from './doctor/explain.ts'
import { fix } from './doctor/fix.ts'
import * as motherAccount from './doctor/mother/account.ts'
import * as motherCalls from './doctor/mother/calls.ts'
import { MotherHost } from './doctor/mother/context.ts'
import * as database from './doctor/mother/database.ts'
import { disk } from './doctor/mother/disk.ts'
import * as keys from './doctor/mother/keys.ts'
import * as network from './doctor/mother/network.ts'
import { penalties } from './doctor/mother/penalties.ts'
import * as programs from './doctor/mother/programs.ts'
import * as sticks from './doctor/mother/sticks.ts'
import * as nodeCalls from './doctor/node/calls.ts'
import * as connection from './doctor/node/connection.ts'
import { NodeHost } from './doctor/node/context.ts'
import * as installation from './doctor/node/installation.ts'
import { printReport } from './doctor/report.ts'

/** Each check comes after those that it rests on. */
export const MOTHER_CHECKS: Check<MotherHost>[] = [
  // Can a node reach sshd, and does its config let the account in?
  network.tailscale,
  network.sshd,
  network.sshdPolicy,
  network.sshdDns,
  network.tailscaleSsh,
  motherAccount.account,
  motherAccount.accountUnlocked,
  motherAccount.strictModes,

  // Can the account write to the database? The last two connect as the account.
  disk,
  database.postgresql,
  database.connections,
  database.restoreEnded,
  database.replication,
  database.databaseRole,
  database.schema,
  database.capabilities,
  database.grants,
  database.hbaFile,
  database.peerAuth,
  database.query,
  database.readOnly,

  // Do the programs run? This starts the registry's servers to list their tools, and calls none of those.
  programs.runtime,
  programs.loginShell,
  programs.configFolder,
  programs.bridgeConfig,
  programs.registry,
  programs.mcpHost,
  programs.hostedServers,
  programs.nodeRegister,

  // Is each live key authorized, confined, and used as it should be?
  keys.privateKeys,
  keys.authorizedKey,
  keys.keyConfinement,
  keys.keyExpiry,
  keys.keyCopies,
  keys.keyQuota,
  keys.toolAccess,

  // Is this still the mother that the sticks were told of?
  database.hiveData,
  sticks.hostKeys,
  sticks.seedAddress,

  // Real calls, over one login with the test key. They are rolled back.
  motherCalls.maxStartups,
  penalties,
  motherCalls.sshLogin,
  motherCalls.allowlist,
  motherCalls.roundTrip,
]

/** These are all that a mother needs as a node of its own hive. */
const LOCAL_NODE_CHECKS: Check<NodeHost>[] = [
  installation.account,
  installation.runtime,
  installation.mcpHost,
  installation.spool,
  installation.heartbeat,
]

export const NODE_CHECKS: Check<NodeHost>[] = [
  ...LOCAL_NODE_CHECKS,
  installation.registry,
  installation.nodeKey,
  installation.sshConfig,

  // One login with the node's own key shows how far a call gets.
  connection.tailscale,
  connection.reachable,
  connection.sshd,
  connection.tailscaleSsh,
  connection.hostKey,
  connection.authorizedKey,

  // Calls that store nothing on mother.
  nodeCalls.allowlist,
  nodeCalls.agentCall,
  nodeCalls.multiplexing,
]

interface Flags {
  json?: boolean
  fix?: boolean
  yes?: boolean
  role?: Role
  explain?: string
}

async function main(flags: Flags): Promise<void> {
  const role = flags.role ?? installedRole()
  if (flags.fix) requireRoot('--fix')
  // su keeps the working folder, which the new user may be unable to enter again.
  process.chdir('/')

  async function run<Host extends Context>(checks: Check<Host>[], host: Host): Promise<void> {
    const explanation = flags.explain === undefined ? undefined : explain(flags.explain, role, checks)
    const look = (): Promise<Result[]> => examine(checks, host, explanation?.suspects)
    // --fix applies the provisioning steps behind the findings, after it has shown them and asked.
    const outcome = flags.fix ? await fix(look, host, confirmer(flags)) : { results: await look() }
    printReport({ role, explanation, ...outcome }, flags.json)
    process.exitCode = isHealthy(outcome.results) ? EXIT.ok : EXIT.failed
  }
  if (role === 'mother') await run(MOTHER_CHECKS, new MotherHost())
  else await run(isMother() ? LOCAL_NODE_CHECKS : NODE_CHECKS, new NodeHost())

  // A check that was given up on may still hold a socket or a timer.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))))
  process.exit()
}

/** Each role has several files, since any one may be what is broken. A mother has those of a node too. */
function installedRole(): Role {
  if ([BRIDGE_CONFIG, FORCED_COMMAND, LOGIN_SHELL].some(existsSync)) return 'mother'
  if ([REGISTRY, MCP_HOST].some(existsSync)) return 'node'
  throw new Obstacle('this host is neither a mother nor a node: nothing of the bridge is installed', {
    advice: `Say what it is meant to be with --role, or set it up with one of:\n  ${kitCommand('mother')}\n  ${kitCommand('node')}`,
  })
}

const program = command(
  'doctor',
  'Find what keeps nodes from registering, and say how to fix it. Without --fix it changes nothing.',
  "--explain 'Permission denied (publickey)'",
)
  .addOption(jsonOption())
  .option('--fix', 'show the changes that would fix this host, ask, make them, and check again')
  .addOption(yesOption())
  .addOption(
    new Option('--role <ROLE>', 'what this host is meant to be (default: what is installed on it)').choices([
      'mother',
      'node',
    ]),
  )
  .option('--explain <TEXT>', 'run only the checks that can cause this error text')
  .action(main)

await runCommand(program, { checks: [] })
