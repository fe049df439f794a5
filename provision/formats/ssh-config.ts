import { appendLines, linesOf } from './lines.ts'

const keywordOf = (line: string): string => /^\s*([a-z0-9]+)/i.exec(line)?.[1]?.toLowerCase() ?? ''
const opensBlock = (line: string): boolean => ['host', 'match'].includes(keywordOf(line))
export const opensMother = (line: string): boolean => /^\s*host[\s=]+"?mother"?\s*(#.*)?$/i.test(line)

/**
 * Makes `block` the config's `Host mother`. It goes first, because ssh takes the first value that it finds.
 * Other hosts stay, and so do the operator's settings for mother that the block has no word on, such as ProxyJump.
 */
export function withMotherBlock(text: string, block: string): string {
  const ours = new Set(linesOf(block).map(keywordOf))
  const settings: string[] = []
  const rest: string[] = []
  let inMother = false
  for (const line of linesOf(text).map((each) => each.trimEnd())) {
    const keyword = keywordOf(line)
    if (opensBlock(line)) inMother = opensMother(line)
    if (!inMother || !keyword) rest.push(line)
    else if (!ours.has(keyword)) settings.push(line)
  }
  // Settings above the first Host hold for every host, and must not end up in our block.
  const firstSetting = rest.find(keywordOf)
  const others = [...(firstSetting && !opensBlock(firstSetting) ? ['Host *'] : []), ...rest].join('\n')
  const tidy = others.replace(/^\n+|\n+$/g, '')
  return appendLines(block, [...settings, ...(tidy ? ['', tidy] : [])])
}
