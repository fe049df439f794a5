import { existsSync } from 'node:fs'
import { ownMcpHost } from '../../../provision/steps/shared/launchers.ts'
import { isObject } from '../../../runtime/mcp/json-rpc.ts'
import { readRegistry } from '../../../runtime/mcp/registry.ts'
import { BRIDGE_CONFIG, REGISTRY } from '../../../runtime/shared/names.ts'
import { listed, printable } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { dropServersCommand } from '../programs.ts'
import { quoted } from '../secrets.ts'
import { toolsOf } from './host.ts'

export const hostedServers: Check = {
  id: 'hosted-servers',
  group: 'Programs',
  title: "each of the registry's servers lists its tools",
  needs: ['registry', 'mcp-host'],
  async run() {
    if (!existsSync(BRIDGE_CONFIG))
      return { status: 'skip', summary: 'waits for bridge-config', blockedBy: 'bridge-config' }
    const { stderr } = await toolsOf(ownMcpHost())
    const { servers } = readRegistry(REGISTRY)
    const faults = Object.entries(servers).flatMap(([name, entry]) => {
      const start = `colibri-mcp: no tools from ${printable(name)}: `
      const fault = stderr
        .split('\n')
        .find((line) => line.startsWith(start))
        ?.slice(start.length)
      return fault === undefined ? [] : { name, fault, wantsJail: isObject(entry) && 'jail' in entry }
    })
    if (faults.length === 0) return PASS
    // Never running unconfined is what such an entry asks for.
    const dead = faults.filter(({ wantsJail }) => !wantsJail)
    const names = (dead.length > 0 ? dead : faults).map(({ name }) => name)
    return {
      status: dead.length > 0 ? 'fail' : 'warn',
      summary: `nodes get no tools from ${listed(names)}`,
      evidence: faults.map(({ name, fault }) => `${name}: ${quoted(fault)}`),
      advice: `Mend the program, or its entry in ${REGISTRY}. Or take the entry out, which keeps a copy as .bak:`,
      command: dropServersCommand(names),
    }
  },
}
