// What a seed says about its mother.

import { decodeText } from '../../runtime/shared/text.ts'
import { linesOf } from '../formats/lines.ts'
import { type PublicKey, parsePublicKey } from '../formats/public-key.ts'
import { opensMother } from '../formats/ssh-config.ts'
import type { SeedFiles } from './files.ts'

const textOf = (file: Buffer | undefined): string =>
  linesOf(file ? decodeText(file) : '')
    .map((line) => `${line.trimEnd()}\n`)
    .join('')

/** The config's `Host mother`, with a last newline. */
export function motherBlock({ config }: SeedFiles): string | undefined {
  const blocks = textOf(config).split(/^(?=[ \t]*(?:host|match)[ \t=])/im)
  return blocks
    .find((block) => opensMother(block.split('\n', 1)[0] ?? ''))
    ?.trim()
    .concat('\n')
}

export function pinnedKeys({ knownHosts }: SeedFiles): PublicKey[] {
  return [...textOf(knownHosts).matchAll(/^mother[ \t]+(.*)$/gm)].flatMap(([, key = '']) => parsePublicKey(key) ?? [])
}

/** In the form that --address takes. */
export function addressIn(block = ''): string | undefined {
  const host = /^\s*hostname[ \t=]+"?([\w.:-]+)"?([ \t]+#.*)?$/im.exec(block)?.[1]
  const port = /^\s*port[ \t=]+(\d+)([ \t]+#.*)?$/im.exec(block)?.[1] ?? 22
  return host && `${host.includes(':') ? `[${host}]` : host}:${port}`
}
