// The ssh client's config, on a seed and on a node.
import { appendLines, linesOf, withUnixLineEnds } from './lines.ts'

const BLOCK_START = /^(?=[ \t]*(?:host|match)[ \t=])/im

/** Each Host or Match line with what stands under it. What stands above the first is a block too. */
const blocksOf = (text: string): string[] => text.split(BLOCK_START)
const keywordOf = (line: string): string => /^\s*([a-z0-9]+)/i.exec(line)?.[1]?.toLowerCase() ?? ''
const isMotherBlock = (block: string): boolean => /^[ \t]*host[ \t=]+"?mother"?[ \t]*(#.*)?(\n|$)/i.test(block)
const tidied = (text: string): string => withUnixLineEnds(text).replace(/[ \t]+$/gm, '')

/** Settings above the first Host hold for every host. Moved below a block, they need a Host line of their own. */
const hasGeneralSettings = (block: string): boolean => !BLOCK_START.test(block) && linesOf(block).some(keywordOf)

/** The config's `Host mother`, with a last newline. */
export function motherBlock(text: string): string | undefined {
  return blocksOf(tidied(text)).find(isMotherBlock)?.trim().concat('\n')
}

/**
 * Makes `block` the config's `Host mother`. It goes first, because ssh takes the first value that it finds.
 * Other hosts stay, and so do the operator's settings for mother that the block has no word on, such as ProxyJump.
 */
export function withMotherBlock(text: string, block: string): string {
  const ours = new Set(linesOf(block).map(keywordOf))
  const blocks = blocksOf(tidied(text))
  const settings = blocks
    .filter(isMotherBlock)
    .flatMap(linesOf)
    .filter((line) => keywordOf(line) && !ours.has(keywordOf(line)))
  const others = blocks.flatMap((each) => {
    if (isMotherBlock(each)) return linesOf(each).filter((line) => !keywordOf(line))
    return hasGeneralSettings(each) ? `Host *\n${each}` : each
  })
  const rest = others.join('').replace(/^\n+|\n+$/g, '')
  return appendLines(block + settings.join(''), rest ? ['', rest] : [])
}

/** A node's config after an import. A block of the seed replaces the node's block with the same first line. */
export function importedConfig(seed: string, local: string): string {
  const headOf = (block: string): string => (/^.*/.exec(block.trim())?.[0] ?? '').replace(/[\s="]+/g, ' ').toLowerCase()
  const seedBlocks = blocksOf(seed)
  const seeded = new Set(seedBlocks.map(headOf))
  const kept = blocksOf(local).flatMap((block) => {
    if (BLOCK_START.test(block)) return seeded.has(headOf(block)) ? [] : block
    // The star is doubled so that a `Host *` of the seed does not replace them next time.
    return hasGeneralSettings(block) && !seedBlocks.includes(block) ? `Host * *\n${block}` : []
  })
  return seed + kept.join('')
}

/** In the form that --address takes. */
export function addressIn(block = ''): string | undefined {
  const host = /^\s*hostname[ \t=]+"?([\w.:-]+)"?([ \t]+#.*)?$/im.exec(block)?.[1]
  const port = /^\s*port[ \t=]+(\d+)([ \t]+#.*)?$/im.exec(block)?.[1] ?? 22
  return host && `${host.includes(':') ? `[${host}]` : host}:${port}`
}

export function withAddress(block: string, { host, port }: { host: string; port?: number }): string {
  const rest = port ? block.replace(/^[ \t]*port[ \t=].*\n/im, '') : block
  return rest.replace(/^[ \t]*hostname[ \t=].*\n/im, `  HostName ${host}\n${port ? `  Port ${port}\n` : ''}`)
}
