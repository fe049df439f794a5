// A node's ssh files after an import: the seed's text, and then what the node has for other hosts.
import { withMotherKeys } from './known-hosts.ts'
import { linesOf } from './lines.ts'

const BLOCK_START = /^(?=[ \t]*(?:host|match)[ \t=])/im

/** With Unix line ends, and one after the last line. */
export function mendLineEnds(text: string): string {
  return text.replace(/\r+\n?/g, '\n').replace(/[^\n]$/, '$&\n')
}

/** A block of the seed replaces the node's block with the same first line. */
export function importedConfig(seed: string, local: string): string {
  const headOf = (block: string): string => (/^.*/.exec(block.trim())?.[0] ?? '').replace(/[\s="]+/g, ' ').toLowerCase()
  const seedBlocks = seed.split(BLOCK_START)
  const seeded = new Set(seedBlocks.map(headOf))
  const kept = local.split(BLOCK_START).flatMap((block) => {
    if (BLOCK_START.test(block)) return seeded.has(headOf(block)) ? [] : block
    if (seedBlocks.includes(block) || !/^\s*[^\s#]/m.test(block)) return []
    // Settings above the first Host hold for every host, and must not end up in the seed's last block.
    // The star is doubled so that a `Host *` of the seed does not replace them next time.
    return `Host * *\n${block}`
  })
  return seed + kept.join('')
}

/** The seed's keys for a host replace the node's, so that an old key of mother's stops being trusted. */
export function importedKnownHosts(seed: string, local: string): string {
  const namesOf = (line: string): string => /^\s*(?:@\S+\s+)?\S*/.exec(line)?.[0].trim() ?? ''
  const seeded = new Set(linesOf(seed).map(namesOf))
  const pinsMother = withMotherKeys(seed, []) !== seed
  const unseeded = (text: string): string =>
    linesOf(text)
      .filter((line) => !seeded.has(namesOf(line)))
      .join('')
  const others = unseeded(local)
  return seed + (pinsMother ? unseeded(withMotherKeys(others, [])) : others)
}
