// The pin file: flat JSON from "host:port" to a fingerprint.
import { randomUUID } from 'node:crypto'
import { lstatSync, readFileSync } from 'node:fs'
import { mkdir, open, realpath, rename, rm, rmdir, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, messageOf } from '../../shared/errors.ts'
import { decodeText } from '../../shared/text.ts'
import { pinName } from '../target.ts'

export type PinFile = Record<string, string>

const ENTRY_NAME = /^(.+):(\d+)$/
const FINGERPRINT = /^SHA256:[A-Za-z\d+/]+=?$/
const STALE_LOCK_MS = 10_000

/** Only a file that does not exist is an empty store. */
export function readPinFile(path: string): PinFile {
  let text: string
  try {
    text = decodeText(readFileSync(path))
  } catch (error) {
    // A link that leads nowhere may be a volume that is not mounted.
    if (codeOf(error) === 'ENOENT' && !lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return {}
    throw new Error(`The pin file ${path} cannot be read: ${messageOf(error)}`)
  }
  const damaged = (cause: string): Error =>
    new Error(`The pin file ${path} is damaged: ${cause}. Mend or restore it; deleting it forgets every host key.`)
  let pins: unknown
  try {
    pins = JSON.parse(text)
  } catch (error) {
    // The parser's own message quotes the file, which callers must not see.
    const place = / at position \d+/.exec(messageOf(error))?.[0] ?? ''
    throw damaged(text.trim() === '' ? 'it is empty, where {} would stand for no pins' : `it is not valid JSON${place}`)
  }
  if (typeof pins !== 'object' || pins === null || Array.isArray(pins)) throw damaged('it is not a JSON object')
  for (const [name, pin] of Object.entries(pins)) {
    if (!ENTRY_NAME.test(name)) throw damaged(`${JSON.stringify(name)} is not host:port`)
    if (typeof pin !== 'string' || !FINGERPRINT.test(pin)) throw damaged(`${name} has no SHA256: fingerprint`)
  }
  return pins as PinFile
}

/** The Python server wrote each host as its user spelled it. */
export function pinNameOf(entry: string): string {
  const [, host = entry, port = '22'] = ENTRY_NAME.exec(entry) ?? []
  return pinName(host, port)
}

/** Reads, edits and replaces the file under a lock that other processes honour. `edit` says whether it changed anything. */
export async function editPinFile(given: string, edit: (pins: PinFile) => boolean): Promise<boolean> {
  await mkdir(dirname(given), { recursive: true, mode: 0o700 })
  const path = await realpath(given).catch(() => given)
  const lock = `${path}.lock`
  await acquire(lock)
  try {
    const pins = readPinFile(path)
    if (!edit(pins)) return false
    await replace(path, `${JSON.stringify(pins, null, 2)}\n`)
    return true
  } finally {
    await rm(lock, { recursive: true, force: true })
  }
}

async function acquire(lock: string): Promise<void> {
  for (;;) {
    try {
      await mkdir(lock)
      return
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error
    }
    try {
      // A writer holds the lock for milliseconds, so an old one was left by a crash.
      if (Math.abs(Date.now() - (await stat(lock)).mtimeMs) > STALE_LOCK_MS) await rmdir(lock)
      else await sleep(5 + Math.random() * 20)
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error
    }
  }
}

async function replace(path: string, text: string): Promise<void> {
  const old = await stat(path).catch(() => undefined)
  const draft = `${path}.${randomUUID()}`
  const file = await open(draft, 'wx', 0o600)
  try {
    await file.writeFile(text)
    if (old) await file.chmod(old.mode & 0o777)
    if (old && process.getuid?.() === 0) await file.chown(old.uid, old.gid)
    await file.sync()
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  } finally {
    await file.close()
  }
  const folder = await open(dirname(path))
  await folder.sync().finally(() => folder.close())
}
