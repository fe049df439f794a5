// The three files of a seed: what they hold, and reading and writing them.

import { createHash } from 'node:crypto'
import { decodeText } from '../../runtime/shared/text.ts'
import type { Confirm } from '../engine/step.ts'
import { withMotherKeys } from '../formats/known-hosts.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { keyText } from '../formats/public-key.ts'
import { withMotherBlock } from '../formats/ssh-config.ts'
import { template } from '../host/kit.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { readKeyPair } from '../keys/key-pair.ts'
import type { Medium } from './media/medium.ts'
import type { SeedSource } from './media/store.ts'
import { SEED_KEY_PATH } from './media/store.ts'

/** Nothing else may lie in this folder: upstream's importer takes any other file for a private key. */
export const SEED_FILES = {
  key: SEED_KEY_PATH,
  config: 'colibri/ssh/config',
  knownHosts: 'colibri/ssh/known_hosts',
} as const

export type SeedContents = Record<keyof typeof SEED_FILES, string>
export type SeedFiles = Partial<Record<keyof typeof SEED_FILES, Buffer>>

/** How nodes find and recognise mother. */
export interface MotherIdentity {
  host: string
  port: number
  hostKeys: PublicKey[]
}

export interface SeedRun {
  /** Nothing is changed. */
  check?: boolean
  /** Returns only if the operator agrees. `revokes` marks a question about a live key, which --yes does not answer. */
  confirm(question: string, revokes?: boolean): Promise<void>
}

/** What was done for one seed, or with --check what would be. */
export interface SeedReport {
  target: string
  changes: string[]
  /** The key's. */
  name?: string
  key?: 'new' | 'kept' | 'shared' | 'copied'
  fingerprint?: string
  limits?: string
  /** The key that had the name before, and the status that it had. */
  revoked?: { name: string; fingerprint: string; status: string }
  /** HOST:PORT */
  mother: string
  notes: string[]
}

export const seedText = (file: Buffer | undefined): string => (file ? decodeText(file) : '')

/** `existing` is what the seed holds now, whose other hosts stay. */
export function seedContents(key: KeyPair, mother: MotherIdentity, existing: SeedFiles = {}): SeedContents {
  return { key: key.privateKey, ...pinnedFiles(key.publicKey, mother, existing) }
}

/** The two that say where mother is, and how it is known. */
export function pinnedFiles(
  key: PublicKey | undefined,
  mother: MotherIdentity,
  existing: SeedFiles,
): Omit<SeedContents, 'key'> {
  // In the ControlPath, so that a connection made with another key, or under other pins, is never reused.
  const keys = JSON.stringify([key?.base64, ...mother.hostKeys.map(({ base64 }) => base64)])
  const keyTag = createHash('sha256').update(keys).digest('hex').slice(0, 8)
  const block = template('ssh-config', { address: mother.host, port: mother.port, keyTag })
  return {
    config: withMotherBlock(seedText(existing.config), block),
    knownHosts: withMotherKeys(seedText(existing.knownHosts), mother.hostKeys),
  }
}

export async function readSeed(source: SeedSource): Promise<SeedFiles> {
  const files: SeedFiles = { key: await source.read(SEED_FILES.key) }
  for (const name of ['config', 'knownHosts'] as const) {
    files[name] = await source.read(SEED_FILES[name])
    if (files[name]?.includes(0)) {
      throw new Error(`${SEED_FILES[name]} on ${source.name} is damaged or in UTF-16. Save it as UTF-8, or remove it.`)
    }
  }
  return files
}

/** Of a volume that is to be formatted only the key matters, and it may be too broken to give that. */
export async function currentSeed({ current, erases }: Medium): Promise<SeedFiles> {
  if (!current) return {}
  return erases ? { key: await current.read(SEED_FILES.key).catch(() => undefined) } : await readSeed(current)
}

export function keyOn({ key }: SeedFiles): KeyPair | undefined {
  return key && readKeyPair(key.toString())
}

/** `existing` is what the medium holds now. Without a key in `contents`, the seed's stays. */
export async function writeSeed(
  medium: Medium,
  existing: SeedFiles,
  contents: Partial<SeedContents>,
  { check }: Pick<SeedRun, 'check'>,
): Promise<Pick<SeedReport, 'target' | 'changes'>> {
  const names = (['knownHosts', 'config', 'key'] as const).filter((name) => contents[name] !== undefined)
  const stale = names.filter((name) => medium.erases || existing[name]?.toString() !== contents[name])
  const changes = [
    ...(medium.erases ? [`format ${medium.name}`] : []),
    ...stale.map((name) => `write ${SEED_FILES[name]}`),
  ]
  if (check) return { target: medium.name, changes }

  const target = await medium.prepare()
  // We write no public half, but ssh fails with a stale one that somebody put beside the key.
  const publicHalf = `${SEED_FILES.key}.pub`
  const key = contents.key && (await target.read(publicHalf)) && readKeyPair(contents.key)?.publicKey
  await target.write({
    ...(key && { [publicHalf]: `${keyText(key)} ${key.comment}\n` }),
    ...Object.fromEntries(names.map((name) => [SEED_FILES[name], contents[name] as string])),
  })
  return { target: target.name, changes }
}

export async function confirmErasing({ erases }: Medium, confirm: Confirm): Promise<void> {
  if (!erases) return
  console.error(erases.summary)
  await confirm(erases.question)
}
