// The three files of a seed, in the account's .ssh. Where there is no seed, those that are there are repaired.

import { NO_KEY, NO_KEY_ADVICE } from '../../../runtime/node/failure.ts'
import { IMPORTED_PINS, PINS_ON_STICK } from '../../../runtime/node/pins.ts'
import { ACCOUNT, KNOWN_HOSTS, NODE_KEY, SSH_CONFIG } from '../../../runtime/shared/names.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { decodeText } from '../../../runtime/shared/text.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import { readIfThere } from '../../engine/files.ts'
import type { Change, Inspection, Step } from '../../engine/step.ts'
import { importedKnownHosts, withMotherKeys } from '../../formats/known-hosts.ts'
import { withUnixLineEnds } from '../../formats/lines.ts'
import { fingerprintOf, parsePublicKey } from '../../formats/public-key.ts'
import { importedConfig } from '../../formats/ssh-config.ts'
import { accountNamed } from '../../host/accounts.ts'
import { backUp } from '../../host/state.ts'
import type { KeyPair } from '../../keys/key-pair.ts'
import {
  chooseSeed,
  installedKey,
  keyIn,
  namedKeyChanges,
  type SeedChoice,
  SeedNeeded,
  textIn,
} from '../../seed/attached.ts'
import { sshFilePlacement, sshFolderChanges } from '../../sshd/strict-modes.ts'

export interface SeedOptions {
  /** A folder, an image or a device. Without it, the attached seed partition. */
  seed?: string
  /** Makes a missing key a note, where it would be an obstacle. */
  keyOptional?: boolean
  /** Puts the seed's pins in the place of those that ssh has learned since. */
  resetPins?: boolean
}

export function seedSteps(options: SeedOptions): Record<'key' | 'config' | 'knownHosts', Step> {
  let choice: Promise<SeedChoice> | undefined
  const chosen = (): Promise<SeedChoice> => (choice ??= chooseSeed(options.seed))
  // A seed that can't be used is the key step's failure alone.
  const seed = async (): Promise<SeedChoice['seed']> => (await chosen().catch(() => undefined))?.seed
  return {
    key: {
      id: 'node-key',
      title: `the key${options.keyOptional ? ', if there is one,' : ''} is sound, and only ${ACCOUNT} can read it`,
      inspect: async () => inspectKey(await chosen(), options),
    },
    config: {
      id: 'ssh-config',
      title: "the seed's ssh config is in place",
      inspect: async () => inspectText(SSH_CONFIG, (await seed())?.config, importedConfig),
    },
    knownHosts: {
      id: 'known-hosts',
      title: "mother's host keys are pinned: the seed's, or newer ones that mother has shown",
      inspect: async () => inspectPins((await seed())?.knownHosts, options),
    },
  }
}

async function inspectKey({ seed, remark }: SeedChoice, options: SeedOptions): Promise<Inspection> {
  const file = readIfThere(NODE_KEY)
  const key = seed?.key ?? (file && keyIn(file, NODE_KEY))
  const notes = remark ? [remark] : []
  if (!key) {
    if (!options.keyOptional) throw new SeedNeeded([NO_KEY, ...notes].join('; '), { advice: NO_KEY_ADVICE })
    if (!findProgram('mtype')) notes.push('mtools is not installed, so only a mounted seed partition can be imported')
    return { changes: [], notes: [`${NO_KEY}. ${NO_KEY_ADVICE}`, ...notes] }
  }
  const [write] = await fileChanges({
    path: NODE_KEY,
    content: key.privateKey,
    owner: accountNamed(ACCOUNT),
    mode: 0o600,
    noDiff: true,
  })
  const changes = [...(await sshFolderChanges()), ...staleHalfChanges(key)]
  if (options.seed) changes.push(...(await namedKeyChanges(key)))
  const old = installedKey()?.publicKey
  if (write && seed && old?.base64 !== key.publicKey.base64) {
    changes.push({
      summary: `import the key ${fingerprintOf(key.publicKey)} from ${seed.name}`,
      question: old && `This host has another key, ${fingerprintOf(old)}. Replace it with the one in ${seed.name}?`,
      apply: write.apply,
    })
  } else if (write) changes.push(write)
  return { changes, notes }
}

/** ssh offers a .pub that lies beside the key, and is refused if that is another key's. */
function staleHalfChanges({ publicKey }: KeyPair): Change[] {
  const path = `${NODE_KEY}.pub`
  const half = readIfThere(path)
  return half && parsePublicKey(decodeText(half))?.base64 !== publicKey.base64 ? removalChanges(path) : []
}

async function inspectPins(seeded: string | undefined, { resetPins }: SeedOptions): Promise<Inspection> {
  if (!seeded) return inspectText(KNOWN_HOSTS, seeded, importedKnownHosts)
  const learned = resetPins ? undefined : learnedSince(seeded)
  const isInPlace = learned !== undefined && learned === readIfThere(KNOWN_HOSTS)?.toString()
  const { changes } = await inspectText(KNOWN_HOSTS, isInPlace ? undefined : (learned ?? seeded), importedKnownHosts)
  const note = await fileChanges({ path: IMPORTED_PINS, content: seeded, mode: 0o644, noDiff: true })
  return { changes: [...changes, ...note.map((change) => ({ ...change, minor: true }))] }
}

/** The node's known_hosts, or on a live system its copy on the stick, if that began as this seed's and still pins mother. */
function learnedSince(seeded: string): string | undefined {
  const copies = [{ imported: readIfThere(IMPORTED_PINS)?.toString(), learned: readIfThere(KNOWN_HOSTS)?.toString() }]
  try {
    copies.push(JSON.parse(String(readIfThere(PINS_ON_STICK))) ?? {})
  } catch {
    // There is none, or a power cut has damaged it.
  }
  const pinsMother = (text: unknown): boolean =>
    typeof text === 'string' && !text.includes('\0') && withMotherKeys(text, []) !== text
  return copies.find(({ imported, learned }) => imported === seeded && pinsMother(learned))?.learned
}

async function inspectText(
  path: string,
  seeded: string | undefined,
  merge: (seed: string, local: string) => string,
): Promise<Inspection> {
  const file = readIfThere(path)
  if (!seeded && !file) return { changes: [], notes: installedKey() ? [`there is no ${path}`] : [] }
  // The seed replaces a file that is no text, such as the zeros that a power cut leaves.
  const content = seeded
    ? merge(seeded, !file || file.includes(0) ? '' : withUnixLineEnds(decodeText(file)))
    : textIn(file as Buffer, path)
  return { changes: await fileChanges({ ...(await sshFilePlacement(path)), content, backUp }) }
}
