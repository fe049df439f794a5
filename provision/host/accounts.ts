import { realpathSync, type Stats, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { describeEnding, runProcess } from '../../runtime/shared/process.ts'
import { isRoot, searchPath } from '../../runtime/shared/system.ts'
import { fact } from '../engine/facts.ts'
import type { NamedAccount, Owner } from '../engine/file-changes.ts'
import { NotYet } from '../engine/obstacle.ts'

const LOOKUP_TIMEOUT_MS = 4000

export interface Account extends Owner {
  name: string
  home: string
  shell: string
}

export function requireRoot(job: string): void {
  if (!isRoot()) throw new Error(`${job} needs root. Nothing was changed.`)
}

/** Not through zx, because a node needs it at boot. */
export const findAccount = fact(async (name: string): Promise<Account | undefined> => {
  const options = { timeoutMs: LOOKUP_TIMEOUT_MS, env: { PATH: searchPath() }, cwd: '/' }
  const { stdout, ...ending } = await runProcess('getent', ['passwd', name], options)
  if (ending.code === undefined) throw new Error(`\`getent passwd ${name}\` ${describeEnding(ending)}`)
  const [, , uid, gid, , home = '', shell = ''] = stdout.trim().split(':')
  return ending.code === 0 ? { name, uid: Number(uid), gid: Number(gid), home, shell } : undefined
})

export const accountNamed = (name: string): NamedAccount => ({ name, find: () => findAccount(name) })

export async function existingAccount(name: string): Promise<Account> {
  const account = await findAccount(name)
  if (!account) throw new NotYet(`the account ${name} does not exist`)
  return account
}

export const READ = 4
export const WRITE = 2
export const EXECUTE = 1

/** Whether the mode bits give `access` to an account; without one, to everybody. */
export function permits(stats: Stats, access: number, account?: Owner): boolean {
  const shift = stats.uid === account?.uid ? 6 : stats.gid === account?.gid ? 3 : 0
  return ((stats.mode >> shift) & access) === access
}

/** A path and the folders above it, with symlinks resolved. */
export function pathAndParents(path: string): string[] {
  const chain = [realpathSync(path)]
  for (let last = chain[0] as string; last !== '/'; last = dirname(last)) chain.push(dirname(last))
  return chain
}

/** The path, or the folder above it, that denies the account its access. */
export function barrierTo(path: string, access: number, account?: Owner): string | undefined {
  return pathAndParents(path).findLast((step, height) => !permits(statSync(step), height ? EXECUTE : access, account))
}
