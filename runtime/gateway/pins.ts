// Pinned host keys. Their file is flat JSON from "host:port" to a fingerprint. Behind jump hosts, the name
// is the whole route, as in "bastion:22,10.0.0.5:22".

import { existsSync, lstatSync, readFileSync, rmSync, statSync } from 'node:fs'
import { mkdir, realpath, rm, rmdir, stat } from 'node:fs/promises'
import { isIPv6 } from 'node:net'
import { dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { domainToASCII } from 'node:url'
import { codeOf, messageOf } from '../shared/errors.ts'
import { makeFolders, type Permissions, writeAtomically } from '../shared/files.ts'
import { isRoot } from '../shared/system.ts'
import { decodeText } from '../shared/text.ts'
import type { Log } from './log.ts'

type PinFile = Record<string, string>

const ENTRY_NAME = /^(.+):(\d+)$/
const FINGERPRINT = /^SHA256:[A-Za-z\d+/]+=?$/
const STALE_LOCK_MS = 10_000
const TRIAL_INTERVAL_MS = 1000
const PINS_PER_MS = 100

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
    new Error(`The pin file ${path} is damaged: ${cause}. Fix or restore it; deleting it forgets every host key.`)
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

/** The Python server wrote each host as its user typed it. */
function pinNameOf(entry: string): string {
  const route = entry.split(',').map((hop) => {
    const [, host = hop, port = '22'] = ENTRY_NAME.exec(hop) ?? []
    return { host, port }
  })
  return pinName(route)
}

/** Reads, edits and replaces the file. `edit` says whether it changed anything. */
function editPinFile(given: string, edit: (pins: PinFile) => boolean): Promise<boolean> {
  return underLock(given, (path) => {
    const pins = readPinFile(path)
    if (!edit(pins)) return false
    writeAtomically(path, `${JSON.stringify(pins, null, 2)}\n`, { permissions: permissionsToKeep(path) })
    return true
  })
}

/** Saves a copy beside the file, and removes it. Only `replace` shows that the file is not a mount, or immutable. */
function trySaving(given: string, replace: boolean): Promise<void> {
  return underLock(given, (path) => {
    const content = existsSync(path) && readFileSync(path)
    if (content && replace) return writeAtomically(path, content, { permissions: permissionsToKeep(path) })
    writeAtomically(`${path}.trial`, content || '{}')
    rmSync(`${path}.trial`)
  })
}

/** Other processes honour the lock. `work` gets the file's real path. */
async function underLock<Result>(given: string, work: (path: string) => Result): Promise<Result> {
  makeFolders(dirname(given))
  const path = await realpath(given).catch(() => given)
  const lock = `${path}.lock`
  await acquire(lock)
  try {
    return work(path)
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

function permissionsToKeep(path: string): Permissions | undefined {
  const old = statSync(path, { throwIfNoEntry: false })
  // Only root may give a file away. With -1, it stays the writer's.
  return old && { uid: isRoot() ? old.uid : -1, gid: isRoot() ? old.gid : -1, mode: old.mode & 0o777 }
}

/** Returns the host as host:port. Throws if the host has no pin. */
export async function forgetPin(path: string, target: string): Promise<string> {
  const name = pinNameOf(target)
  const forgotten = await editPinFile(path, (pins) => {
    const entries = Object.keys(pins).filter((entry) => pinNameOf(entry) === name)
    for (const entry of entries) delete pins[entry]
    return entries.length > 0
  })
  if (!forgotten) throw new Error(`${name} is not pinned in ${path}`)
  return name
}

export interface PinStore {
  path: string
  /** Sees every change to the file at once. Throws if the file is damaged. */
  get(name: string): string | undefined
  /** Saves the pin unless the host has one by now. Resolves with the pin that the file then has. */
  pinFirst(name: string, fingerprint: string): Promise<string>
  /** About how long the event loop works to pin this host, which grows with the file. */
  msToPin(name: string): number
  /** Why the store cannot be used, if it cannot. */
  problem(): Promise<string | undefined>
}

export function openPinStore(path: string, log: Log): PinStore {
  let loaded = { version: '', pins: new Map<string, string>() }
  let lastWrite: Promise<unknown> = Promise.resolve()
  // Until a save has worked, the trials replace the file itself, with its own bytes.
  let canReplace = false
  let trial: Promise<string | undefined> | undefined

  function current(): Map<string, string> {
    const version = versionOf(path)
    if (!version || version !== loaded.version) loaded = { version, pins: byPinName(readPinFile(path)) }
    return loaded.pins
  }

  async function save(name: string, fingerprint: string): Promise<string> {
    let saved = current().get(name)
    if (saved) return saved
    await editPinFile(path, (pins) => {
      saved = byPinName(pins).get(name)
      if (!saved) pins[name] = fingerprint
      return !saved
    }).catch((error) => {
      canReplace = false
      throw new Error(`The key of ${name} cannot be saved in the pin file ${path}: ${messageOf(error)}`)
    })
    if (!saved) log('info', 'host_key_pinned', { host: name, host_key: fingerprint })
    return saved ?? fingerprint
  }

  async function runTrial(): Promise<string | undefined> {
    try {
      await trySaving(path, !canReplace)
      canReplace = true
      return undefined
    } catch (error) {
      return `No pin can be saved in the pin file ${path}: ${messageOf(error)}`
    } finally {
      // Anybody may ask, so an answer serves for a while.
      setTimeout(() => {
        trial = undefined
      }, TRIAL_INTERVAL_MS).unref()
    }
  }

  return {
    path,
    get: (name) => current().get(name),
    pinFirst(name, fingerprint) {
      const write = lastWrite.then(() => save(name, fingerprint))
      lastWrite = write.catch(() => {})
      return write
    },
    msToPin: (name) => (current().has(name) ? 0 : loaded.pins.size / PINS_PER_MS),
    async problem() {
      try {
        current()
      } catch (error) {
        return messageOf(error)
      }
      trial ??= runTrial()
      return trial
    },
  }
}

/** Empty if the file cannot be looked at, or is so new that a second change could get the same time stamp. */
function versionOf(path: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(path)
    return Date.now() - ctimeMs < 50 ? '' : `${ino} ${size} ${ctimeMs}`
  } catch {
    return ''
  }
}

/** Of several entries for one host, the one in canonical form counts, or else the first. */
function byPinName(file: PinFile): Map<string, string> {
  const pins = new Map<string, string>()
  for (const [entry, fingerprint] of Object.entries(file)) {
    const name = pinNameOf(entry)
    if (entry === name || !pins.has(name)) pins.set(name, fingerprint.replace(/=$/, ''))
  }
  return pins
}

/** One form for each name or address, so that writing it another way cannot bypass a pin. Undefined if it is neither. */
export function canonicalHost(given: string): string | undefined {
  const bare = given.replace(/^\[(.*)\]$/, '$1')
  if (isIPv6(bare)) {
    const short = bare.replace(/^[^%]+/, (address) => domainToASCII(`[${address}]`).slice(1, -1))
    // An IPv4-mapped address.
    const [, high, low] = /^::ffff:(\w+):(\w+)$/.exec(short) ?? []
    return high && low ? domainToASCII(`0x${high}${low.padStart(4, '0')}`) : short
  }
  if (given.length > 254 || !/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]*$/u.test(given)) return undefined
  return domainToASCII(given) || undefined
}

/** What the pin file calls the last host of a route. One private address may be another host behind each jump host. */
export function pinName(route: { host: string; port: number | string }[]): string {
  return route.map(({ host, port }) => `${(canonicalHost(host) ?? host).replace(/\.$/, '')}:${port}`).join(',')
}
