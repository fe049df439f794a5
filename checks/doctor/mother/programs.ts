// Mother's programs, and their configuration.

import { existsSync, statSync } from 'node:fs'
import { barrierTo, EXECUTE, existingAccount, permits } from '../../../provision/host/accounts.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { psqlCommand } from '../../../provision/postgres/admin.ts'
import { loginShellStep } from '../../../provision/steps/mother/account.ts'
import { bridgeConfigStep } from '../../../provision/steps/mother/bridge-config.ts'
import { motherRegistryStep, motherRuntimeStep } from '../../../provision/steps/mother/programs.ts'
import {
  forcedCommandStep,
  mcpHostStep,
  ownMcpHost,
  registerToolStep,
} from '../../../provision/steps/shared/launchers.ts'
import { configFolderChanges } from '../../../provision/steps/shared/registry.ts'
import { capabilitiesIn, SAMPLE_REGISTRATION } from '../../../provision/steps/shared/samples.ts'
import { CALLER_VARIABLE, callerArguments } from '../../../runtime/bridge/caller.ts'
import { isObject } from '../../../runtime/mcp/json-rpc.ts'
import { faultLabel, flawLabel, readRegistry } from '../../../runtime/mcp/registry.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import {
  ACCOUNT,
  BRIDGE_CONFIG,
  CONFIG_DIR,
  DATABASE,
  LOGIN_SHELL,
  MCP_HOST,
  REGISTER_TOOL,
  REGISTRY,
} from '../../../runtime/shared/names.ts'
import { describeEnding } from '../../../runtime/shared/process.ts'
import { isForeignProgram } from '../../../runtime/shared/system.ts'
import { listed } from '../../../runtime/shared/text.ts'
import { type Check, type Finding, inspect, PASS, stepOf } from '../check.ts'
import { quoted } from '../secrets.ts'
import { dropServersCommand, inspectRegistry, inspectRuntime, listsRegistration } from '../shared.ts'
import type { MotherHost } from './context.ts'

export const runtime: Check<MotherHost> = {
  id: 'runtime',
  group: 'Programs',
  title: 'the runtime is current, and only root can change it',
  steps: () => [motherRuntimeStep],
  run: (_, steps) => inspectRuntime(steps, [mcpHostStep, registerToolStep, forcedCommandStep]),
}

export const loginShell: Check<MotherHost> = {
  id: 'login-shell',
  group: 'Programs',
  title: `the shell of ${ACCOUNT} runs the bridge and nothing else`,
  needs: ['account', 'runtime'],
  steps: () => [loginShellStep],
  async run(_, steps) {
    const account = await existingAccount(ACCOUNT)
    const { shell } = account
    if (shell === LOGIN_SHELL) return inspect(steps, `${shell} is missing or was changed`)
    const finding = await inspect(steps, `the shell of ${ACCOUNT} is ${shell}, so sshd cannot run the bridge`)
    const runsCommands = /\/(ba|da|k|z|t?c)?sh$/.test(shell) && existsSync(shell) && !barrierTo(shell, EXECUTE, account)
    if (!runsCommands) return finding
    return {
      ...finding,
      status: 'warn',
      summary: `the shell of ${ACCOUNT} is ${shell}, which a key without command= would get`,
    }
  },
}

export const configFolder: Check<MotherHost> = {
  id: 'config-folder',
  group: 'Programs',
  title: `${CONFIG_DIR} is there, and safe`,
  needs: ['account'],
  run: () =>
    inspect([stepOf('config-folder', configFolderChanges)], `${CONFIG_DIR} is missing, or has the wrong owner or mode`),
}

export const bridgeConfig: Check<MotherHost> = {
  id: 'bridge-config',
  group: 'Programs',
  title: 'the bridge knows where PostgreSQL listens',
  needs: ['connections', 'config-folder'],
  steps: ({ postgres }) => [bridgeConfigStep(postgres)],
  run: (_, steps) => inspect(steps, `${BRIDGE_CONFIG} is missing or wrong`),
}

export const registry: Check<MotherHost> = {
  id: 'registry',
  group: 'Programs',
  title: 'the server registry can be read',
  needs: ['config-folder'],
  steps: () => [motherRegistryStep],
  run: (_, steps) => inspectRegistry(steps),
}

export const mcpHost: Check<MotherHost> = {
  id: 'mcp-host',
  group: 'Programs',
  title: '`colibri-mcp tools` lists node_register',
  needs: ['account', 'runtime'],
  steps: () => [mcpHostStep],
  async run(host, steps) {
    const isForeign = isForeignProgram(MCP_HOST)
    const canRun = existsSync(MCP_HOST) && permits(statSync(MCP_HOST), EXECUTE)
    const finding = await inspect(steps, `${MCP_HOST} is missing, not executable, or was changed`)
    // Provisioning keeps somebody else's program, so whether that works comes first.
    if (finding.status === 'fail' && !(isForeign && canRun)) return finding
    const tools = await host.toolsOf(MCP_HOST)
    if (listsRegistration(tools)) return finding
    // Without that file it takes this host for a node. The check of the file says so.
    if (!isForeign && tools.code === 0 && !existsSync(BRIDGE_CONFIG))
      return { status: 'pass', summary: 'colibri-mcp runs' }
    return {
      status: 'fail',
      summary: `\`colibri-mcp tools\` ${tools.code === 0 ? 'lacks node_register' : describeEnding(tools)}`,
      evidence: [...(isForeign ? [`${MCP_HOST} is not this kit's`] : []), ...quoted(tools.stderr)],
      ...(isForeign
        ? {
            advice: 'Fix that program, or put ours in its place:',
            command: `mv ${MCP_HOST} ${MCP_HOST}.old && ${kitCommand('doctor', '--fix')}`,
          }
        : { advice: 'Fix what this names, then look again:' }),
    }
  },
}

export const hostedServers: Check<MotherHost> = {
  id: 'hosted-servers',
  group: 'Programs',
  title: "each of the registry's servers lists its tools",
  needs: ['registry', 'mcp-host'],
  async run(host) {
    if (!existsSync(BRIDGE_CONFIG))
      return { status: 'skip', summary: 'waits for bridge-config', blockedBy: 'bridge-config' }
    const { stderr, ...ending } = await host.toolsOf(ownMcpHost())
    if (ending.code !== 0) throw new Error(`\`${ownMcpHost()} tools\` ${describeEnding(ending)}`)
    const { servers } = readRegistry(REGISTRY)
    const linesAfter = (label: string): string[] =>
      stderr.split('\n').flatMap((line) => (line.startsWith(label) ? quoted(line.slice(label.length)) : []))
    const faults = Object.entries(servers).flatMap(([name, entry]) =>
      linesAfter(faultLabel(name)).map((fault) => ({ name, fault, wantsJail: isObject(entry) && 'jail' in entry })),
    )
    const flaws = Object.keys(servers).flatMap((name) => linesAfter(flawLabel(name)).map((flaw) => `${name}: ${flaw}`))
    if (faults.length === 0 && flaws.length === 0) return PASS
    if (faults.length === 0) {
      const advice = 'Upgrade the server, or tell its maker. This lists what nodes get:'
      const command = `${ownMcpHost()} tools`
      return { status: 'warn', summary: 'some tools are not as MCP defines them', evidence: flaws, advice, command }
    }
    // Never running unconfined is what such an entry asks for.
    const dead = faults.filter(({ wantsJail }) => !wantsJail)
    const names = (dead.length > 0 ? dead : faults).map(({ name }) => name)
    return {
      status: dead.length > 0 ? 'fail' : 'warn',
      summary: `nodes get no tools from ${listed(names)}`,
      evidence: [...faults.map(({ name, fault }) => `${name}: ${fault}`), ...flaws],
      advice: `Fix the program, or its entry in ${REGISTRY}. Or take the entry out, which keeps a copy as .bak:`,
      command: dropServersCommand(names),
    }
  },
}

export const nodeRegister: Check<MotherHost> = {
  id: 'node-register',
  group: 'Programs',
  title: 'the registration tool takes a sample request',
  needs: ['runtime', 'bridge-config', 'read-only'],
  steps: () => [registerToolStep],
  async run(host, steps) {
    const finding = await inspect(steps, `${REGISTER_TOOL} is missing, not executable, or not ours`)
    // Only our own tool rolls the sample back.
    if (finding.status === 'fail' || (await host.postgres.isStandby())) return finding
    const env = { [CALLER_VARIABLE]: callerArguments({ probe: true }) }
    const reply = await host.run([REGISTER_TOOL], { input: SAMPLE_REGISTRATION, env })
    if (reply.stopped) return refusedByDatabase(host, 'a sample registration hangs', [], 'hive_nodes')
    try {
      capabilitiesIn(reply)
      return finding
    } catch (error) {
      return refusedByDatabase(host, 'a sample registration fails', quoted(messageOf(error)), 'hive_nodes')
    }
  },
}

/** For when all that the kit put into the database has passed its own check. */
export async function refusedByDatabase(
  host: MotherHost,
  summary: string,
  evidence: string[],
  table: string,
): Promise<Finding> {
  return {
    status: 'fail',
    summary,
    evidence,
    advice: `What the kit installed is in order. Look for a lock, or for a trigger, constraint or policy that was added to ${table}:`,
    command: await psqlCommand(host.postgres, `\\c ${DATABASE}`, `\\d ${table}`),
  }
}
