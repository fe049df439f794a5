// Where cost reports wait. On a live system, that is the stick's seed partition. This runs at boot too, so it has no zx.

import { existsSync, mkdirSync, realpathSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { Spool } from '../../../runtime/node/spool.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { currentMounts, isInMemory } from '../../../runtime/shared/mounts.ts'
import { ACCOUNT, NODE_STATE, STICK_STATE } from '../../../runtime/shared/names.ts'
import { describeEnding, runProcess } from '../../../runtime/shared/process.ts'
import { isFreeBsd, searchPath } from '../../../runtime/shared/system.ts'
import { folderChanges, permissionChanges } from '../../engine/file-changes.ts'
import { remove } from '../../engine/files.ts'
import type { Step } from '../../engine/step.ts'
import { accountNamed, existingAccount } from '../../host/accounts.ts'
import { attachedSeed, installedKey } from '../../seed/attached.ts'
import { SEED_LABEL } from '../../seed/media/fat.ts'

/** All of FAT has one owner, and the seed has the operator's own secrets. So it lies in a folder that only root enters. */
const VOLUME = '/var/run/colibri-seed/volume'
const ON_VOLUME = `${VOLUME}/colibri/node`
const MOUNT_TIMEOUT_MS = 60_000

export const spoolStep: Step = {
  id: 'spool',
  title: `cost reports can wait in ${NODE_STATE}`,
  async inspect() {
    const spool = new Spool()
    const placement = { owner: accountNamed(ACCOUNT), mode: 0o700 }
    const changes = await folderChanges({ path: NODE_STATE, ...placement })
    for (const path of [spool.waitingFolder, spool.refusedFolder]) {
      changes.push(...(await permissionChanges({ path, ...placement })))
    }
    const refused = spool.refused().length
    return { changes, notes: refused ? [`reports that mother refused, in ${spool.refusedFolder}: ${refused}`] : [] }
  },
}

export function stickSpoolStep(): Step {
  let fault: string | undefined
  return {
    id: 'stick-spool',
    title: 'waiting cost reports outlast a reboot',
    async inspect() {
      const own = installedKey()?.publicKey.base64
      if (!own || !isInMemory(NODE_STATE) || isMounted(STICK_STATE)) return { changes: [] }
      const hasSeed = (await attachedSeed())?.key.publicKey.base64 === own
      if (hasSeed && !fault) {
        // A stick that is write-protected is still a node.
        const apply = (): Promise<void> =>
          mountSeed().catch((error) => {
            fault = messageOf(error)
            return unmountSeed()
          })
        return {
          changes: [{ summary: `mount colibri/node of the seed partition on ${STICK_STATE}`, minor: true, apply }],
        }
      }
      const cause = fault ?? 'its own seed partition is not attached'
      return {
        changes: [],
        notes: [`${NODE_STATE} is in memory, and ${cause}. While mother is away, report-cost fails.`],
      }
    },
    inspectRemoval: async () => ({
      changes: existsSync(dirname(VOLUME)) ? [{ summary: 'unmount the seed partition', apply: unmountSeed }] : [],
    }),
  }
}

const isMounted = (folder: string): boolean =>
  existsSync(folder) && currentMounts().some((mount) => mount.folder === realpathSync(folder))

async function mountSeed(): Promise<void> {
  const { uid, gid } = await existingAccount(ACCOUNT)
  await unmountSeed()
  mkdirSync(VOLUME, { recursive: true, mode: 0o700 })
  mkdirSync(STICK_STATE)
  // Each change goes to the stick at once and in order, because people pull sticks out.
  const options = 'sync,noatime,nosuid,noexec'
  if (isFreeBsd())
    await must('mount_msdosfs', '-u', uid, '-g', gid, '-m', 700, '-o', options, `/dev/msdosfs/${SEED_LABEL}`, VOLUME)
  else
    await must(
      'mount',
      '-t',
      'vfat',
      '-o',
      `${options},dirsync,uid=${uid},gid=${gid},umask=077`,
      `LABEL=${SEED_LABEL}`,
      VOLUME,
    )
  mkdirSync(ON_VOLUME, { recursive: true })
  if (statSync(ON_VOLUME).uid !== uid) throw new Error(`the seed partition is mounted already, and not for ${ACCOUNT}`)
  await must('mount', ...(isFreeBsd() ? ['-t', 'nullfs'] : ['--bind']), ON_VOLUME, STICK_STATE)
}

async function unmountSeed(): Promise<void> {
  for (const folder of [STICK_STATE, VOLUME, dirname(VOLUME)]) {
    if (isMounted(folder)) await must('umount', folder)
    remove(folder)
  }
}

async function must(program: string, ...args: (string | number)[]): Promise<void> {
  const options = { env: { PATH: searchPath() }, cwd: '/', timeoutMs: MOUNT_TIMEOUT_MS }
  const { stderr, ...ending } = await runProcess(program, args.map(String), options)
  if (ending.code !== 0)
    throw new Error(`${program} ${describeEnding(ending)} for the seed partition: ${stderr.trim()}`)
}
