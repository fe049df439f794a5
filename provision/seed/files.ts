// Reading and writing the three files of a seed.
import { keyText } from '../formats/public-key.ts'
import { type KeyPair, readKeyPair } from '../keys/key-pair.ts'
import { SEED_FILES, type SeedContents } from './contents.ts'
import type { Medium } from './media/medium.ts'
import type { SeedSource } from './media/store.ts'

export type SeedFiles = Partial<Record<keyof typeof SEED_FILES, Buffer>>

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

/** Gives the name of the place that it wrote to. */
export async function writeSeed(medium: Medium, contents: SeedContents, { publicKey }: KeyPair): Promise<string> {
  const target = await medium.prepare()
  // We write no public half, but ssh fails with a stale one that somebody put beside the key.
  const publicHalf = `${SEED_FILES.key}.pub`
  const hasPublicHalf = (await target.read(publicHalf)) !== undefined
  await target.write({
    [SEED_FILES.knownHosts]: contents.knownHosts,
    [SEED_FILES.config]: contents.config,
    ...(hasPublicHalf && { [publicHalf]: `${keyText(publicKey)} ${publicKey.comment}\n` }),
    [SEED_FILES.key]: contents.key,
  })
  return target.name
}
