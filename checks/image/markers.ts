// The text that marks a key, and how to read the key around it.
import { armoredKey, puttyKey, unescaped } from './formats.ts'
import { BEFORE } from './input.ts'
import type { Found, Signature } from './signature.ts'

/** The longest block that is read. */
const LONGEST = 65_536

const PEM = ' PRIVATE KEY-----'

export const MARKERS: Signature[] = [
  ...[PEM, ' PRIVATE KEY BLOCK-', ' PRIVATE KEY ----'].map((text) => ({ bytes: Buffer.from(text), read: readBlock })),
  { bytes: Buffer.from('PuTTY-User-Key-File-'), read: readPutty },
  // Windows PowerShell redirects output as UTF-16.
  { bytes: Buffer.from(PEM, 'utf16le'), read: readUtf16 },
  // A whole key file in base64, as in a kubeconfig. The marker is encoded differently at each of three offsets.
  ...[0, 1, 2].map((skip) => ({
    bytes: Buffer.from(Buffer.from(PEM.slice(skip, skip + 15)).toString('base64')),
    read: readBase64,
  })),
]

const IN_PIECES = 'a part of a private key lies here, and the rest elsewhere'
const LINES = /^(?:\r?\n|[\w-]+: .*\n)*[A-Za-z\d+/ -]*\r?\n?(?:[A-Za-z\d+/]{64,76}\r?\n)+[A-Za-z\d+/=\r\n]*$/
const BLOCK_TEXT = '[\\w\\s+/=:,.-]*?'
const GOES_ON_TO_END = new RegExp(`^${BLOCK_TEXT}-----END `)
const HAS_BEGUN = new RegExp(`BEGIN [A-Z ]+-----${BLOCK_TEXT}$`)

/** Where no file system can be asked, a key may lie in two places. Then its lines reach the border of a sector. */
function readBlock(window: Buffer, at: number, base: number): Found | undefined {
  const found = readArmor(window, at)
  if (found?.key) return found
  const text = (from: number, to: number): string => window.toString('latin1', Math.max(0, from), Math.max(0, to))
  const borderBefore = (place: number): number => place - ((base + place) % 512)
  if (found) {
    const lines = at + PEM.length
    const isCut = LINES.test(text(lines, borderBefore(lines + 580))) && !GOES_ON_TO_END.test(text(at, at + BEFORE))
    return isCut ? { start: found.start, reason: IN_PIECES } : undefined
  }
  const end = at - (/-----END[A-Z ]*$/.exec(text(at - 64, at))?.[0].length ?? Infinity)
  const isCut = end > 0 && LINES.test(text(borderBefore(end - 140), end)) && !HAS_BEGUN.test(text(end - BEFORE, end))
  return isCut ? { start: end, reason: IN_PIECES } : undefined
}

function readArmor(window: Buffer, at: number): Found | undefined {
  const lead = /-* ?(BEGIN[A-Z\d_ ]*)$/.exec(window.toString('latin1', Math.max(0, at - 64), at))
  if (!lead?.[1]) return undefined
  // The next marker ends this block at the latest, which keeps a file full of markers cheap.
  const ahead = window.subarray(at + 1, at + LONGEST)
  const next = ahead.indexOf(' PRIVATE KEY')
  const text = window.toString('latin1', at - lead[1].length, at + 1 + (next < 0 ? ahead.length : next + 1))
  return { start: at - lead[0].length, key: armoredKey(text) }
}

function readPutty(window: Buffer, at: number): Found | undefined {
  const ahead = window.subarray(at, at + LONGEST / 4)
  const next = ahead.indexOf('PuTTY-User-Key-File-', 1)
  const key = puttyKey(unescaped(ahead.toString('latin1', 0, next < 0 ? undefined : next)))
  return key && { start: at, key }
}

function readUtf16(window: Buffer, at: number): Found | undefined {
  const lead = Math.min(64, at >> 1)
  const text = window.toString('utf16le', at - 2 * lead, at + LONGEST)
  const { start = 0, key } = readArmor(Buffer.from(text, 'latin1'), lead) ?? {}
  return key && { start: at - 2 * (lead - start), key }
}

function readBase64(window: Buffer, at: number): Found | undefined {
  const squeeze = (from: number, to: number): string =>
    unescaped(window.toString('latin1', Math.max(0, from), to)).replace(/\s/g, '')
  const run = /[A-Za-z\d+/]*$/.exec(squeeze(at - 160, at))?.[0] ?? ''
  const lead = Buffer.from(run.slice(run.length % 4), 'base64')
  if (!lead.subarray(-64).includes('BEGIN')) return undefined
  const decoded = Buffer.concat([
    lead,
    Buffer.from(/^[A-Za-z\d+/]*/.exec(squeeze(at, at + LONGEST))?.[0] ?? '', 'base64'),
  ])
  const marker = decoded.indexOf(PEM, Math.max(0, lead.length - 2))
  const key = marker < 0 ? undefined : readArmor(decoded, marker)?.key
  return key && { start: at, key: { ...key, kind: `${key.kind} in base64` } }
}
