// Commands for an operator to paste.
import { existsSync, realpathSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { KIT_ROOT } from '../host/kit.ts'
import { findProgram, quote } from '../host/shell.ts'

const STARTED_IN = process.cwd()
/** A source file may hand over to its bundle. */
const RUNS_FROM_SOURCE = [import.meta.url, process.argv[2]].some((path) => path?.endsWith('.ts'))

export function commandLine(...words: string[]): string {
  return words.map(quote).join(' ')
}

/** A command of the kit, spelled the way that this run was started. */
export function kitCommand(name: string, ...args: string[]): string {
  if (RUNS_FROM_SOURCE) {
    const folder = existsSync(join(KIT_ROOT, 'checks', `${name}.ts`)) ? 'checks' : 'provision'
    // The checkout's .npmrc is what lets zx load TypeScript.
    const enter = STARTED_IN === resolve(KIT_ROOT) ? '' : `cd ${quote(resolve(KIT_ROOT))} && `
    return enter + commandLine('npx', 'zx', `${folder}/${name}.ts`, ...args)
  }
  const program = join(KIT_ROOT, 'dist/cli/colibri-bridge.js')
  // A node imports its seed at boot without the kit.
  if (!existsSync(program)) return commandLine('colibri-bridge', name, ...args)
  const found = findProgram('colibri-bridge')
  // npx puts it on the PATH for one run only.
  const isOnPath = found && !found.includes('/node_modules/.bin/') && realpathSync(found) === realpathSync(program)
  return commandLine(isOnPath ? 'colibri-bridge' : program, name, ...args)
}
