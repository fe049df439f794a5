// Room for the database, and for the keys.

import { existsSync, statfsSync } from 'node:fs'
import { chooseCluster } from '../../../provision/postgres/cluster.ts'
import { namesIn } from '../../../runtime/shared/files.ts'
import { HOME } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import type { MotherHost } from './context.ts'

const MIB = 2 ** 20
/** Less than this holds no more than one file of PostgreSQL's log, which stops the server when it can't make the next. */
const FULL = { bytes: 32 * MIB, files: 16 }
const LOW = { share: 0.1, atLeast: 256 * MIB, atMost: 10_240 * MIB }

/** A full disk may have stopped the server, so this does not depend on asking it. */
async function databaseFolders({ postgres }: MotherHost): Promise<string[]> {
  const server = await postgres.server().catch(() => undefined)
  const dataDir = server?.dataDir ?? (await chooseCluster().catch(() => undefined))?.dataDir
  if (!dataDir) return []
  const tablespaces = namesIn(`${dataDir}/pg_tblspc`).map((name) => `${dataDir}/pg_tblspc/${name}`)
  return [dataDir, `${dataDir}/pg_wal`, ...tablespaces]
}

function roomIn(folder: string): { folder: string; status: 'pass' | 'warn' | 'fail'; left: string } {
  const { bavail, blocks, bsize, files, ffree } = statfsSync(folder)
  const bytes = bavail * bsize
  // Some file systems have no limit on files, and say 0.
  if (files > 0 && ffree < FULL.files) return { folder, status: 'fail', left: `room for ${ffree} more files` }
  const low = Math.min(LOW.atMost, Math.max(LOW.atLeast, LOW.share * blocks * bsize))
  const status = bytes < FULL.bytes ? 'fail' : bytes < low ? 'warn' : 'pass'
  return { folder, status, left: `${Math.floor(bytes / MIB)} MiB free` }
}

export const disk: Check<MotherHost> = {
  id: 'disk',
  group: 'Database',
  title: 'the disks of the database and the keys have room',
  needsRoot: true,
  async run(host) {
    const rooms = [...(await databaseFolders(host)), HOME].filter(existsSync).map(roomIn)
    const worst = rooms.find(({ status }) => status === 'fail') ?? rooms.find(({ status }) => status === 'warn')
    if (!worst) return PASS
    return {
      status: worst.status,
      summary: `the disk of ${worst.folder} is ${worst.status === 'fail' ? 'full' : 'nearly full'}: ${worst.left}`,
      advice: 'Free some space, or enlarge the disk. Never delete files in pg_wal. To see the disk:',
      command: commandLine('df', '-h', worst.folder),
    }
  },
}
