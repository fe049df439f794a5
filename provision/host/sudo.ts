// The person behind sudo, who started this run.

import { readText } from '../../runtime/shared/files.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import type { Owner } from '../engine/file-changes.ts'

/** Undefined without sudo, and where root itself ran it. */
export function sudoUser(): Owner | undefined {
  const [uid, gid] = [Number(process.env.SUDO_UID), Number(process.env.SUDO_GID)]
  return isRoot() && uid > 0 && gid >= 0 ? { uid, gid } : undefined
}

/** Gives what this run has made to that person, who could not read it otherwise. */
export function handOver<File>(chown: (file: File, uid: number, gid: number) => void, file: File): void {
  const user = sudoUser()
  try {
    if (user) chown(file, user.uid, user.gid)
  } catch {
    // FAT has no owners.
  }
}

/** The variables that sudo was started with, and keeps from us. Only Linux shows them. */
export function environmentBeforeSudo(): NodeJS.ProcessEnv | undefined {
  try {
    for (let pid = process.ppid; pid > 1; pid = Number(/^PPid:\s*(\d+)/m.exec(ofProcess(pid, 'status'))?.[1])) {
      if (ofProcess(pid, 'comm') !== 'sudo\n') continue
      const variables = ofProcess(pid, 'environ').matchAll(/([^=\0]+)=([^\0]*)/g)
      return Object.fromEntries([...variables].map(([, name, value]) => [name, value]))
    }
  } catch {
    // A container may hide them from root too.
  }
  return undefined
}

const ofProcess = (pid: number, file: string): string => readText(`/proc/${pid}/${file}`) ?? ''
