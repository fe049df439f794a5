import { readFileSync, realpathSync, statSync } from 'node:fs'
import * as z from 'zod'
import { codeOf, messageOf } from '../shared/errors.ts'
import { writeAtomically } from '../shared/files.ts'
import { decodeText, printable } from '../shared/text.ts'
import { checkFields } from '../shared/validate.ts'
import { isObject } from './json-rpc.ts'

const entrySchema = z.object(
  {
    command: z.string('must be the path of a program').min(1, 'must be the path of a program'),
    args: z.array(z.string('must be a string'), 'must be a list of strings').nullish(),
    env: z.record(z.string(), z.string('must be a string'), 'must be an object of strings').nullish(),
  },
  'must be an object',
)

const accessSchema = z.record(z.string(), z.array(z.string()))

export type ServerEntry = z.output<typeof entrySchema>

/** From a server or a tool to the names of the only keys that reach it. */
export type Access = z.output<typeof accessSchema>

/** The file as it stands. Entries are checked one by one, so that a bad one costs only itself. */
export interface Registry extends Record<string, unknown> {
  servers: Record<string, unknown>
  access?: Access
}

/** A missing file is an empty registry. A damaged one throws, without quoting it, because `env` holds secrets. */
export function readRegistry(path: string): Registry {
  let text: string
  try {
    text = decodeText(readFileSync(path))
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return { servers: {} }
    throw error
  }
  let registry: unknown
  try {
    registry = JSON.parse(text)
  } catch (error) {
    const position = /at position (\d+)/.exec(messageOf(error))?.[1]
    const place = position ? ` (line ${text.slice(0, Number(position)).split('\n').length})` : ''
    throw new Error(`${path} is not valid JSON in UTF-8${place}`)
  }
  const servers = isObject(registry) && (registry.servers ?? {})
  if (!isObject(servers)) throw new Error(`${path} must hold an object such as {"servers": {}}`)
  const { access = {} } = registry as Registry
  // A rule that can't be read must not leave its tool open.
  if (!accessSchema.safeParse(access).success)
    throw new Error(`"access" in ${path} must look like {"mother-build": ["KEY NAME"]}`)
  return { ...(registry as object), servers }
}

export const registryText = (registry: Registry): string => `${JSON.stringify(registry, null, 2)}\n`

/** Takes entries out, and gives the path of a copy of the file as it was. Both keep the file's owner and mode. */
export function removeServers(path: string, names: string[]): string {
  const registry = readRegistry(path)
  const unknown = names.find((name) => !Object.hasOwn(registry.servers, name))
  if (unknown !== undefined) throw new Error(`${path} has no server ${JSON.stringify(unknown)}`)
  for (const name of names) delete registry.servers[name]
  const permissions = statSync(path)
  writeAtomically(`${path}.bak`, readFileSync(path), { permissions })
  writeAtomically(realpathSync(path), registryText(registry), { permissions })
  return `${path}.bak`
}

/** Throws the reason why an entry must not be started. */
export function startableEntry(entry: unknown): ServerEntry {
  if (isObject(entry) && 'jail' in entry) throw new Error('it asks for a jail, which this host program cannot provide')
  return checkFields(entrySchema, entry)
}

/** Starts the line on stderr that says why a server gave no tools. The doctor looks for it. */
export const faultLabel = (server: string): string => `colibri-mcp: no tools from ${printable(server)}: `
/** The same for each flaw in a server's tools. */
export const flawLabel = (server: string): string => `colibri-mcp: odd tool from ${printable(server)}: `
