// The kit itself: where it lies, its templates, and how its commands are started.

import { existsSync, readFileSync, realpathSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { findProgram } from '../../runtime/shared/system.ts'
import { commandLine, quote } from '../../runtime/shared/text.ts'
import type { Remedy } from '../engine/obstacle.ts'

/** The checkout or the installed package. This file and its bundle in dist/cli both lie two folders deep. */
export const KIT_ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** Reads a file of templates/ and fills in its `{{name}}` marks. The caller quotes values for the file's language. */
export function template(path: string, values: Record<string, string | number> = {}): string {
  return readFileSync(join(KIT_ROOT, 'templates', path), 'utf8').replace(/\{\{(\w+)\}\}/g, (mark, name: string) => {
    if (values[name] === undefined) throw new Error(`templates/${path} has no value for ${mark}`)
    return String(values[name])
  })
}

const STARTED_IN = process.cwd()
export const RUNS_FROM_SOURCE = import.meta.url.endsWith('.ts')

/** A command of the kit, for the operator to paste: in the form in which this run was started. */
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

export const askTheDoctor = (): Remedy => ({ advice: 'Find the cause:', command: kitCommand('doctor') })
