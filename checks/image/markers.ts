// The byte strings that give a key away, and how to read the key around each.
import { armoredKey, unescaped } from './armor.ts'
import { type Key, puttyKey } from './formats.ts'

/** How far a block reaches before and after its marker. A 16,384-bit RSA key takes 13 kB. */
export const BEFORE = 4096
export const AFTER = 65_536

export interface Sighting {
  start: number
  /** Without one, this is a BEGIN line that no key follows. */
  key?: Key
}

export interface Marker {
  bytes: Buffer
  read(window: Buffer, at: number): Sighting | undefined
}

const PEM = ' PRIVATE KEY-----'

export const MARKERS: Marker[] = [
  ...[PEM, ' PRIVATE KEY BLOCK-', ' PRIVATE KEY ----'].map((text) => ({ bytes: Buffer.from(text), read: readArmor })),
  { bytes: Buffer.from('PuTTY-User-Key-File-'), read: readPutty },
  // Windows PowerShell redirects output as UTF-16.
  { bytes: Buffer.from(PEM, 'utf16le'), read: readUtf16 },
  // A whole key file in base64, as in a kubeconfig. It has one spelling for each place in a group of three bytes.
  ...[0, 1, 2].map((skip) => ({
    bytes: Buffer.from(Buffer.from(PEM.slice(skip, skip + 15)).toString('base64')),
    read: readBase64,
  })),
]

function readArmor(window: Buffer, at: number): Sighting | undefined {
  const lead = /-* ?(BEGIN[A-Z\d_ ]*)$/.exec(window.toString('latin1', Math.max(0, at - 64), at))
  if (!lead?.[1]) return undefined
  // The next marker ends this block at the latest, which keeps a file full of markers cheap.
  const ahead = window.subarray(at + 1, at + AFTER)
  const next = ahead.indexOf(' PRIVATE KEY')
  const text = window.toString('latin1', at - lead[1].length, at + 1 + (next < 0 ? ahead.length : next + 1))
  return { start: at - lead[0].length, key: armoredKey(text) }
}

function readPutty(window: Buffer, at: number): Sighting | undefined {
  const ahead = window.subarray(at, at + AFTER / 4)
  const next = ahead.indexOf('PuTTY-User-Key-File-', 1)
  const key = puttyKey(unescaped(ahead.toString('latin1', 0, next < 0 ? undefined : next)))
  return key && { start: at, key }
}

function readUtf16(window: Buffer, at: number): Sighting | undefined {
  const lead = Math.min(64, at >> 1)
  const text = window.toString('utf16le', at - 2 * lead, at + AFTER)
  const { start = 0, key } = readArmor(Buffer.from(text, 'latin1'), lead) ?? {}
  return key && { start: at - 2 * (lead - start), key }
}

function readBase64(window: Buffer, at: number): Sighting | undefined {
  const squeeze = (from: number, to: number): string =>
    unescaped(window.toString('latin1', Math.max(0, from), to)).replace(/\s/g, '')
  const run = /[A-Za-z\d+/]*$/.exec(squeeze(at - 160, at))?.[0] ?? ''
  const lead = Buffer.from(run.slice(run.length % 4), 'base64')
  if (!lead.subarray(-64).includes('BEGIN')) return undefined
  const decoded = Buffer.concat([
    lead,
    Buffer.from(/^[A-Za-z\d+/]*/.exec(squeeze(at, at + AFTER))?.[0] ?? '', 'base64'),
  ])
  const marker = decoded.indexOf(PEM, Math.max(0, lead.length - 2))
  const key = marker < 0 ? undefined : readArmor(decoded, marker)?.key
  return key && { start: at, key: { ...key, kind: `${key.kind} in base64` } }
}
