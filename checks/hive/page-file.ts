import { accessSync, constants, type Stats, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { statIfThere, writeWhole } from '../../provision/engine/files.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import type { Permissions } from '../../runtime/shared/files.ts'
import { isRoot } from '../../runtime/shared/system.ts'

/** Refuses a path that can't take the page, before any work is done. */
export function pageTarget(given: string): { path: string; write(page: string): void } {
  const path = resolve(given)
  const folder = dirname(path)
  try {
    accessSync(folder, constants.W_OK)
  } catch (error) {
    const cause = codeOf(error) === 'ENOENT' ? `there is no folder ${folder}` : messageOf(error)
    throw new Error(`could not write ${path}: ${cause}`)
  }
  const old = statIfThere(path)
  if (old ? !old.isFile() : given.endsWith('/')) {
    throw new Error(`could not write ${given}: --out must name a plain file, or be - for stdout`)
  }
  const permissions = old && wasMeant(old, statSync(folder)) ? old : privateToCaller()
  return { path, write: (page) => writeWhole(path, page, permissions) }
}

/** A file that was opened to a web server stays so. In a folder such as /tmp, anybody could have put it there. */
function wasMeant(file: Stats, folder: Stats): boolean {
  return file.uid === privateToCaller().uid || (isRoot() && !(folder.mode & constants.S_IWOTH))
}

/** The page holds what only root and colibri may read. Under sudo it is the operator who wants to open it. */
function privateToCaller(): Permissions {
  const { SUDO_UID, SUDO_GID } = isRoot() ? process.env : ({} as NodeJS.ProcessEnv)
  return { uid: Number(SUDO_UID ?? process.geteuid?.()), gid: Number(SUDO_GID ?? process.getegid?.()), mode: 0o600 }
}
