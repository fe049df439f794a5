// Acting as another account. No process changes its own user id: Debian's Node forbids that.

import { execFileSync, spawn } from 'node:child_process'
import { ACCOUNT, HOME, SYSTEM_PATH } from './names.ts'
import { isFreeBsd } from './system.ts'

/**
 * Started by root, a program hands its work to a copy of itself that runs as the hive's account, and ends as that does.
 * Peer authentication needs the account, and hosted servers must not get root.
 */
export async function leaveRoot(): Promise<void> {
  if (process.getuid?.() !== 0) return
  const { uid, gid, groups } = idsOf(ACCOUNT)
  const self = [process.execPath, ...process.execArgv, ...process.argv.slice(1)]
  // Node's own options drop the account's other groups, which may be what opens a GPU to it.
  const [program = '', ...args] = groups.length > 1 ? [...switchWithGroups(uid, gid, groups), ...self] : self
  const child = spawn(program, args, {
    ...(groups.length === 1 && { uid, gid }),
    stdio: 'inherit',
    env: { ...process.env, HOME, USER: ACCOUNT, LOGNAME: ACCOUNT },
  })
  for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal))
  await new Promise((_, reject) => child.on('error', reject).on('exit', (code) => process.exit(code ?? 1)))
}

function idsOf(name: string): { uid: number; gid: number; groups: number[] } {
  const said = execFileSync('id', [name], { encoding: 'utf8', env: { PATH: SYSTEM_PATH }, stdio: 'pipe' })
  const [uid, gid, ...others] = (said.match(/(?<=[=,])\d+/g) ?? []).map(Number) as [number, number]
  return { uid, gid, groups: [...new Set([gid, ...others])] }
}

function switchWithGroups(uid: number, gid: number, groups: number[]): string[] {
  return isFreeBsd()
    ? ['/usr/sbin/chroot', '-u', `${uid}`, '-g', `${gid}`, '-G', `${groups}`, '/']
    : ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups}`]
}
