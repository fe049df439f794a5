// What sshd's StrictModes asks of authorized_keys and of each folder up to the home. ssh asks the same of its config.

import type { Stats } from 'node:fs'
import { ACCOUNT, SSH_DIR } from '../../runtime/shared/names.ts'
import type { Placement } from '../engine/file-changes.ts'
import { folderChanges } from '../engine/file-changes.ts'
import type { Change } from '../engine/step.ts'
import type { Account } from '../host/accounts.ts'
import { accountNamed, EXECUTE, findAccount, permits, READ } from '../host/accounts.ts'

/** It also takes that the account has `access`. */
export function passesStrictModes(account: Account | undefined, access: number): (stats: Stats) => boolean {
  return (stats) => [0, account?.uid].includes(stats.uid) && !(stats.mode & 0o022) && permits(stats, access, account)
}

export async function sshFolderChanges(): Promise<Change[]> {
  const accepts = passesStrictModes(await findAccount(ACCOUNT), EXECUTE)
  return folderChanges({ path: SSH_DIR, owner: accountNamed(ACCOUNT), mode: 0o700, accepts })
}

/** For a file in the account's .ssh that holds no secret. */
export async function sshFilePlacement(path: string): Promise<Placement> {
  return {
    path,
    owner: accountNamed(ACCOUNT),
    mode: 0o600,
    accepts: passesStrictModes(await findAccount(ACCOUNT), READ),
  }
}
