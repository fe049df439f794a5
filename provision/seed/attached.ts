// Which seed a node imports, if any.

import { messageOf } from '../../runtime/shared/errors.ts'
import { NODE_KEY } from '../../runtime/shared/names.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { decodeText } from '../../runtime/shared/text.ts'
import { readIfThere } from '../engine/files.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { Change } from '../engine/step.ts'
import { withUnixLineEnds } from '../formats/lines.ts'
import { fingerprintOf, parsePublicKey } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { recall, remember } from '../host/state.ts'
import { type KeyPair, readKeyPair } from '../keys/key-pair.ts'
import { SEED_FILES } from './files.ts'
import { findSeed } from './media/find.ts'

const NAMED_KEY = 'node key from a named seed'

/** The node's key is missing or can't be used, and only a seed from mother helps. */
export class SeedNeeded extends Obstacle {}

function reseed(problem: string): SeedNeeded {
  return new SeedNeeded(problem, {
    advice: `Write the seed again on mother, then run: ${kitCommand('node', '--seed', 'DIR')}`,
  })
}

export interface Seed {
  name: string
  key: KeyPair
  config?: string
  knownHosts?: string
}

export interface SeedChoice {
  seed?: Seed
  /** Why there is none, or why it is not used. */
  remark?: string
}

/** The seed at `place`, which must hold a key. Without a place, the attached one, unless this host has an identity of its own. */
export async function chooseSeed(place?: string): Promise<SeedChoice> {
  if (place) {
    const { seed, remark } = await readUsableSeed(place)
    if (seed) return { seed }
    throw new SeedNeeded(remark as string, {
      advice: 'Point --seed to the folder that holds colibri/ssh, or write a seed on mother.',
    })
  }
  // Only root can read disks.
  if (!isRoot()) return {}
  const own = installedKey()
  if (!own) return readUsableSeed()
  const { seed, remark } = await readUsableSeed().catch((error): SeedChoice => ({ remark: messageOf(error) }))
  const fingerprint = fingerprintOf(own.publicKey)
  // A stick that somebody left in a server must not make it report as another node.
  if (seed && fingerprintOf(seed.key.publicKey) !== fingerprint && recall(NAMED_KEY) === fingerprint) {
    return { remark: `the seed on ${seed.name} is not imported, because this host got another key with --seed` }
  }
  return { seed, remark }
}

/** Notes that the operator gave this key by hand, unless it is the attached seed's, which the host then follows. */
export async function namedKeyChanges({ publicKey }: KeyPair): Promise<Change[]> {
  const attached = (await attachedSeed())?.key.publicKey
  const named = attached?.base64 === publicKey.base64 ? undefined : fingerprintOf(publicKey)
  const summary = named ? 'keep this key even when a stick with another is attached' : 'follow the attached seed'
  return recall(NAMED_KEY) === named ? [] : [{ summary, apply: () => remember(NAMED_KEY, named) }]
}

/** Undefined also for one that can't be used. */
export async function attachedSeed(): Promise<Seed | undefined> {
  return (await readUsableSeed().catch(() => undefined))?.seed
}

/** Undefined also for a damaged one. */
export function installedKey(): KeyPair | undefined {
  const file = readIfThere(NODE_KEY)
  return file && readKeyPair(withUnixLineEnds(decodeText(file)))
}

export function textIn(file: Buffer, name: string): string {
  if (!file.includes(0)) return withUnixLineEnds(decodeText(file))
  throw reseed(`${name} is not text in UTF-8; an editor may have saved it as UTF-16`)
}

export function keyIn(file: Buffer, name: string): KeyPair {
  const text = textIn(file, name)
  const pair = readKeyPair(text)
  if (pair) return pair
  const fault = parsePublicKey(text)
    ? 'holds the public half of a key, not the private one'
    : text.trim()
      ? 'is damaged, or is not a private key without a passphrase'
      : 'is empty'
  throw reseed(`${name} ${fault}`)
}

async function readUsableSeed(place?: string): Promise<SeedChoice> {
  const source = await findSeed(place)
  if (!source) return place ? { remark: `there is no key in ${place}: it has no CLAWDIESEED partition` } : {}
  const nameOf = (path: string): string => `${path} in ${source.name}`
  const textAt = async (path: string): Promise<string | undefined> => {
    const file = await source.read(path)
    const text = file && textIn(file, nameOf(path))
    // Upstream's seeds may pin nothing, but all have mother's address.
    if (path === SEED_FILES.config && text?.trim() === '') throw reseed(`${nameOf(path)} is empty`)
    return text
  }
  const key = await source.read(SEED_FILES.key)
  if (!key) return { remark: `there is no key in ${source.name}: it lacks ${SEED_FILES.key}` }
  return {
    seed: {
      name: source.name,
      key: keyIn(key, nameOf(SEED_FILES.key)),
      config: await textAt(SEED_FILES.config),
      knownHosts: await textAt(SEED_FILES.knownHosts),
    },
  }
}
