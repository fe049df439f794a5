import { existsSync, realpathSync, statSync } from 'node:fs'
import { RUNTIME_DIR } from '../../runtime/shared/names.ts'
import { fact } from '../engine/facts.ts'
import type { Owner } from '../engine/file-changes.ts'
import { Obstacle } from '../engine/obstacle.ts'
import { barrierTo, EXECUTE, pathAndParents } from './accounts.ts'
import { look } from './shell.ts'

export const NODE_COPY = `${RUNTIME_DIR}/node`
const PACKAGED_NODES = ['/usr/bin/node', '/usr/local/bin/node']
const OLDEST_MAJOR = 20

export interface NodeBinary {
  path: string
  version: string
  /** Set where `path` has yet to become a copy of this file. */
  copyFrom?: string
}

/** The Node for the runtime: the system's, which gets security updates; else this one, or a copy where others can't run it. */
export const runtimeNode = fact(async (): Promise<NodeBinary> => {
  for (const path of [...PACKAGED_NODES, process.execPath]) {
    const version = await versionIfFit(path)
    if (version) return { path, version }
  }
  const copied = await versionIfFit(NODE_COPY)
  if (copied && copied.localeCompare(process.version, 'en', { numeric: true }) >= 0)
    return { path: NODE_COPY, version: copied }
  if (
    Object.entries(process.config.variables).some(([name, value]) => name.startsWith('node_shared') && value === true)
  ) {
    throw new Obstacle(
      `the runtime needs a Node that any account can execute and only root can change. ${process.execPath} is not one, and a copy would lack its libraries`,
      {
        advice: `Install Node ${OLDEST_MAJOR} or later under /usr: the system's package (on Debian, from 13 on), or the build from nodejs.org.`,
      },
    )
  }
  return { path: NODE_COPY, version: process.version, copyFrom: process.execPath }
})

/** A Node that this account can start. Ours may lie where only root can look, as under nvm. */
export async function nodeFor(account: Owner): Promise<string> {
  if (!barrierTo(process.execPath, EXECUTE, account)) return process.execPath
  for (const path of [...PACKAGED_NODES, NODE_COPY]) if (await versionIfFit(path)) return path
  // On Linux, this leads to ours without the folders above it.
  return '/proc/self/exe'
}

export async function versionIfFit(path: string): Promise<string | undefined> {
  if (!existsSync(path) || barrierTo(path, EXECUTE)) return undefined
  const onlyRootWrites = pathAndParents(path).every((step) => {
    const { uid, mode } = statSync(step)
    return uid === 0 && !(mode & 0o002)
  })
  if (!onlyRootWrites) return undefined
  const version =
    realpathSync(path) === process.execPath ? process.version : (await look`${path} --version`).stdout.trim()
  return Number.parseInt(version.slice(1), 10) >= OLDEST_MAJOR ? version : undefined
}
