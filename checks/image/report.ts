import chalk from 'chalk'
import { sizeText } from '../../provision/seed/media/disk.ts'
import { counted, printable } from '../../runtime/shared/text.ts'
import type { Key } from './formats.ts'

export interface Place {
  path: string
  /** In a compressed file, this counts unpacked bytes. */
  offset?: number
  line?: number
  partition?: number
  inSeed?: boolean
  /** The last compression that was undone. */
  inside?: string
  /** The way from `path` to this place, through the files of file systems and archives. */
  within?: string[]
}

export interface Report {
  keys: (Place & Key)[]
  unseen: (Place & { reason: string })[]
  files: number
  bytes: number
}

export interface Verdict {
  ok: boolean
  findings: Report['keys']
  allowed: Report['keys']
  unseen: Report['unseen']
  files: number
  bytes: number
}

export interface Exceptions {
  allow: string[]
  allowSeed?: boolean
  skip: string[]
}

export function judge({ keys, unseen, files, bytes }: Report, { allow, allowSeed, skip }: Exceptions): Verdict {
  const exempt = ({ inSeed }: Place): boolean => Boolean(allowSeed && inSeed)
  const isAllowed = (key: Place & Key): boolean => exempt(key) || allow.includes(key.fingerprint)
  const findings = keys.filter((key) => !isAllowed(key))
  const hidden = unseen.filter((place) => !exempt(place) && !place.within?.some((name) => skip.includes(name)))
  const ok = findings.length + hidden.length === 0
  return { ok, findings, allowed: keys.filter(isAllowed), unseen: hidden, files, bytes }
}

export function verdictText({ ok, findings, allowed, unseen, files, bytes }: Verdict): string {
  const keyLine = (key: Place & Key): string => `${placeText(key)}: ${printable(key.kind)}, ${key.fingerprint}`
  return [
    ...allowed.map((key) => `${chalk.dim('allowed    ')} ${keyLine(key)}`),
    ...findings.map((key) => `${chalk.red('private key')} ${keyLine(key)}`),
    ...unseen.map((place) => `${chalk.yellow('not checked')} ${placeText(place)}: ${printable(place.reason)}`),
    ok &&
      `${chalk.green('pass:')} no ${allowed.length ? 'other ' : ''}private key in ${counted(files, 'file')}, ${sizeText(bytes)}`,
    findings.length > 0 &&
      `${chalk.red('fail:')} ${counted(findings.length, 'private key')}. Remove each and build the image again, or accept a harmless one with --allow FINGERPRINT.`,
    findings.some(({ inSeed }) => inSeed) && 'For a personal stick, --allow-seed accepts the seed partition.',
    unseen.length > 0 &&
      `${chalk.red('fail:')} ${counted(unseen.length, 'place')} could not be checked. Fix the cause, or check the staging tree that it was built from. --skip PATH leaves a file out.`,
  ]
    .filter(Boolean)
    .join('\n')
}

function placeText({ path, offset, line, partition, inSeed, inside, within }: Place): string {
  if (line !== undefined) return `${printable(path)}:${line}`
  const volume = [partition && `partition ${partition}`, inSeed && '(CLAWDIESEED)'].filter(Boolean).join(' ')
  const byte = offset !== undefined && `byte ${offset}${inside ? ` of its ${inside} content` : ''}`
  const way = within && `in ${printable(within.join(' > '))}`
  return [printable(path), volume, byte, way].filter(Boolean).join(', ')
}
