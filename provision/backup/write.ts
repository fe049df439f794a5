import {
  chmodSync,
  constants,
  copyFileSync,
  createReadStream,
  fchmodSync,
  fstatSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { makeFolders, synced, UNFINISHED } from '../../runtime/shared/files.ts'
import { run } from '../host/shell.ts'
import type { KeyStore } from '../keys/store.ts'
import { localDevices } from '../seed/media/open.ts'
import { causeOf } from '../seed/media/store.ts'
import { pack, verifyArchive, withScratchFolder } from './archive.ts'
import { gather, type Manifest } from './contents.ts'

export interface Written {
  manifest: Manifest
  bytes: number
  sha256: string
}

/** Without a path it goes to stdout. */
export function writeBackup(store: KeyStore, path: string | undefined): Promise<Written> {
  return withScratchFolder(async (folder) => {
    const { manifest, entries } = await gather(store, folder)
    const archive = join(folder, 'archive')
    const sha256 = await pack(folder, entries, archive)
    await run`tar -tf ${archive}`
    await (path ? toFile(archive, path) : toStdout(archive))
    return { manifest, bytes: statSync(archive).size, sha256 }
  })
}

/** A file that is there stays, until the new one is on its disk and has been read back from there. */
async function toFile(archive: string, path: string): Promise<void> {
  const temporary = `${path}.${process.pid}${UNFINISHED}`
  try {
    makeFolders(dirname(path))
    chmodSync(archive, 0o600)
    copyFileSync(archive, temporary, constants.COPYFILE_EXCL)
    synced(temporary, 'r')
    await localDevices().dropCache(temporary)
    await verifyArchive(temporary, 'the new file')
    renameSync(temporary, path)
    synced(dirname(path), 'r')
  } catch (error) {
    rmSync(temporary, { force: true })
    throw new Error(`could not write ${path}: ${causeOf(error)}`)
  }
}

async function toStdout(archive: string): Promise<void> {
  if (fstatSync(process.stdout.fd).isFile()) fchmodSync(process.stdout.fd, 0o600)
  await pipeline(createReadStream(archive), process.stdout, { end: false })
}
