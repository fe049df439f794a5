import type { Stats } from 'node:fs'
import { basename } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { type Registry, readRegistry, registryText, type ServerEntry } from '../../../runtime/mcp/registry.ts'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT, CONFIG_DIR, REGISTRY } from '../../../runtime/shared/names.ts'
import {
  fileChanges,
  folderChanges,
  type Placement,
  permissionChanges,
  removalChanges,
} from '../../engine/file-changes.ts'
import { statIfThere, trustedPath } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { type Account, accountNamed, EXECUTE, findAccount, permits, READ } from '../../host/accounts.ts'
import { BACKUP_DIR, backUp, recall, remember } from '../../host/state.ts'
import { passesStrictModes } from '../../sshd/strict-modes.ts'

export class DamagedRegistry extends Obstacle {}

/** Whoever can write here decides what the bridge runs, and where root looks for PostgreSQL. */
function isRootsFor(account: Account | undefined, access: number): (stats: Stats) => boolean {
  return (stats) => stats.uid === 0 && passesStrictModes(account, access)(stats)
}

export async function configFolderChanges(): Promise<Change[]> {
  return folderChanges({
    path: CONFIG_DIR,
    mode: 0o755,
    accepts: isRootsFor(await findAccount(ACCOUNT), EXECUTE),
  })
}

export const commandsIn = (registry: Registry | undefined): string[] =>
  Object.values(registry?.servers ?? {}).map((entry) => String((entry as ServerEntry | null)?.command))

/**
 * The registry has a server of this name. Every entry that is there stays, and that one too if the operator changed it.
 * With `anyName`, one that runs the same program will do: a second one would get around its rules under "access".
 */
export function registryStep(name: string, entry: ServerEntry, { anyName = false } = {}): Step {
  const added = `added registry entry ${name}`
  return {
    id: 'registry',
    title: `the server registry lists ${name}`,
    async inspect() {
      const registry = readOrStop()
      const changes = await configFolderChanges()
      const notes =
        'mcpServers' in registry ? [`the key "mcpServers" in ${REGISTRY} is not read; servers go under "servers"`] : []
      const isRun = anyName && commandsIn(registry).some((command) => basename(command) === basename(entry.command))
      if (isRun || Object.hasOwn(registry.servers, name))
        return { changes: [...changes, ...(await permissionChanges(await placement()))], notes }
      const write = await writeChange({ ...registry, servers: { ...registry.servers, [name]: entry } })
      changes.push({
        summary: `add ${name} to ${REGISTRY}`,
        // Not a diff of the file: laying it out anew would show the secrets of other entries.
        diff: `+${JSON.stringify(name)}: ${JSON.stringify(entry)}`,
        apply() {
          remember(added, statIfThere(REGISTRY) ? 'entry' : 'file')
          return write()
        },
      })
      return { changes, notes }
    },
    async inspectRemoval() {
      const {
        servers: { [name]: found, ...servers },
        ...rest
      } = readOrStop()
      if (!recall(added) || !isDeepStrictEqual(found, entry)) return { changes: [] }
      if (recall(added) === 'file' && isDeepStrictEqual({ ...rest, servers }, { servers: {} }))
        return { changes: removalChanges(REGISTRY) }
      return {
        changes: [{ summary: `take ${name} out of ${REGISTRY}`, apply: await writeChange({ ...rest, servers }) }],
      }
    },
  }
}

/** Gives the write that lets a renamed key keep its tools. It throws where the new name would bring it others. */
export async function accessRenaming(from: string, to: string): Promise<(() => unknown) | undefined> {
  const registry = readOrStop()
  const rules = Object.entries(registry.access ?? {})
  const [gained] = rules.find(([, names]) => names.includes(to) && !names.includes(from)) ?? []
  if (gained !== undefined) {
    throw new Obstacle(`the name ${to} would open ${gained} to the key ${from}`, {
      advice: `Take ${to} out of "access" in ${REGISTRY}, or choose another name.`,
    })
  }
  if (!rules.some(([, names]) => names.includes(from))) return undefined
  const renamed = (names: string[]): string[] => [...new Set(names.map((name) => (name === from ? to : name)))]
  return writeChange({ ...registry, access: Object.fromEntries(rules.map(([tool, names]) => [tool, renamed(names)])) })
}

function readOrStop(): Registry {
  const path = trustedPath(REGISTRY)
  try {
    return readRegistry(path)
  } catch (error) {
    const advice = `Fix it, or move it aside to start an empty one. Earlier versions may be in ${BACKUP_DIR}.`
    // With a code, it could not be read at all.
    throw new (codeOf(error) ? Obstacle : DamagedRegistry)(messageOf(error), { advice })
  }
}

async function placement(): Promise<Placement> {
  const account = await findAccount(ACCOUNT)
  const stats = statIfThere(REGISTRY)
  // One that was closed to others may hold secrets, and stays closed to them.
  const access = stats && !permits(stats, READ) ? { group: accountNamed(ACCOUNT), mode: 0o640 } : { mode: 0o644 }
  return { path: REGISTRY, ...access, accepts: isRootsFor(account, READ) }
}

async function writeChange(registry: Registry): Promise<() => unknown> {
  const content = registryText(registry)
  const [write] = await fileChanges({ ...(await placement()), content, noDiff: true, backUp })
  return () => write?.apply()
}
