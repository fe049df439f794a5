// The programs of a mother: ours, and those that Colibri builds.

import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { BIN_DIR, REGISTER_TOOL } from '../../../runtime/shared/names.ts'
import { programChanges } from '../../engine/file-changes.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import { backUp } from '../../host/state.ts'
import { registryStep } from '../shared/registry.ts'
import { runtimeStep } from '../shared/runtime.ts'

export const motherRuntimeStep: Step = runtimeStep({
  withSnapshot: ['colibri-mcp-ssh', 'colibri-mcp-ssh-host', 'colibri-mcp'],
  plain: ['node-register-mcp'],
})

export const motherRegistryStep: Step = registryStep('node-register', { command: REGISTER_TOOL, args: [], env: {} })

/** A build folder also holds libraries, .d files and other people's tools. The bridge's own names are not to be had. */
const UPSTREAM_PROGRAM = /^(?!colibri-mcp-ssh$|colibri-bridge)(colibri|clawdie|geodesic-dome|mother-build)[\w-]*$/

/** Those of them that serve MCP on stdio, with the name of their entry. colibri-mcp is hosted without one. */
const UPSTREAM_SERVER = /^(?!colibri-mcp$)(?:(.+)-mcp|(geodesic-dome|mother-build))$/

function programsIn(folder: string): string[] {
  const names = statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder).sort() : []
  return names.filter((name) => UPSTREAM_PROGRAM.test(name) && statSync(join(folder, name)).isFile())
}

/** One for each MCP server among the prebuilt programs. */
export function prebuiltServerSteps(folder: string): Step[] {
  const servers = programsIn(folder).flatMap((program) => {
    const [, name, bare] = UPSTREAM_SERVER.exec(program) ?? []
    return (name ?? bare) ? [[name ?? bare, join(BIN_DIR, program)] as [string, string]] : []
  })
  return [...new Map(servers)].map(([name, command]) => ({
    ...registryStep(name, { command, args: [], env: {} }, { anyName: true }),
    id: `registry-${name}`,
  }))
}

export function prebuiltStep(folder: string): Step {
  return {
    id: 'programs',
    title: `the prebuilt programs of ${folder} are in ${BIN_DIR}`,
    async inspect() {
      const programs = programsIn(folder)
      if (programs.length === 0) {
        throw new Obstacle(`${folder} is no folder with prebuilt programs, such as colibri-mcp`, {
          advice: 'Point --programs to target/release.',
        })
      }
      const installs = programs.map((name) =>
        programChanges({
          path: join(BIN_DIR, name),
          content: readFileSync(join(folder, name)),
          noDiff: true,
          backUp,
        }),
      )
      return { changes: (await Promise.all(installs)).flat() }
    },
  }
}
