import { accessSync, constants, mkdirSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { messageOf } from '../../shared/errors.ts'
import { log } from '../log.ts'
import { editPinFile, type PinFile, pinNameOf, readPinFile } from './file.ts'

export interface PinStore {
  path: string
  /** Sees every change to the file at once. Throws if the file is damaged. */
  get(name: string): string | undefined
  /** Saves the pin unless the host has one by now. Resolves with the pin that stands. */
  pinFirst(name: string, fingerprint: string): Promise<string>
  /** Why the store cannot be used, if it cannot. */
  problem(): string | undefined
}

export function openPinStore(path: string): PinStore {
  let loaded = { version: '', pins: new Map<string, string>() }
  let lastWrite: Promise<unknown> = Promise.resolve()

  function current(): Map<string, string> {
    const version = versionOf(path)
    if (!version || version !== loaded.version) loaded = { version, pins: byPinName(readPinFile(path)) }
    return loaded.pins
  }

  async function save(name: string, fingerprint: string): Promise<string> {
    let standing = current().get(name)
    if (standing) return standing
    await editPinFile(path, (pins) => {
      standing = byPinName(pins).get(name)
      if (!standing) pins[name] = fingerprint
      return !standing
    }).catch((error) => {
      throw new Error(`The key of ${name} cannot be saved in the pin file ${path}: ${messageOf(error)}`)
    })
    if (!standing) log('info', 'host_key_pinned', { host: name, host_key: fingerprint })
    return standing ?? fingerprint
  }

  return {
    path,
    get: (name) => current().get(name),
    pinFirst(name, fingerprint) {
      const saved = lastWrite.then(() => save(name, fingerprint))
      lastWrite = saved.catch(() => {})
      return saved
    },
    problem() {
      try {
        current()
      } catch (error) {
        return messageOf(error)
      }
      try {
        mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
        accessSync(dirname(path), constants.W_OK)
        return undefined
      } catch (error) {
        return `The folder of the pin file ${path} is not writable: ${messageOf(error)}`
      }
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

/** Of several spellings of one host, the canonical one counts, or else the first. */
function byPinName(file: PinFile): Map<string, string> {
  const pins = new Map<string, string>()
  for (const [entry, fingerprint] of Object.entries(file)) {
    const name = pinNameOf(entry)
    if (entry === name || !pins.has(name)) pins.set(name, fingerprint.replace(/=$/, ''))
  }
  return pins
}
