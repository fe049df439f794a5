// sshd's config as it is written. What it comes to is asked of sshd itself; this tells where a line is.

import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { fact } from '../engine/facts.ts'
import { matchesPattern } from '../formats/ssh-patterns.ts'
import { system } from '../host/system.ts'

const MAX_INCLUDE_DEPTH = 16

export interface Directive {
  file: string
  line: number
  /** In lower case. */
  keyword: string
  words: string[]
  /** The Match line that it stands under. */
  match?: Directive
}

export const sshdConfigFile = (): string => system.sshd().configFile

/** In the order that sshd reads them, included files too. */
export const sshdDirectives = fact((): Directive[] => directivesIn(sshdConfigFile(), undefined, 0))

function directivesIn(file: string, outerMatch: Directive | undefined, depth: number): Directive[] {
  if (depth > MAX_INCLUDE_DEPTH || !existsSync(file)) return []
  let match = outerMatch
  return readFileSync(file, 'utf8')
    .split('\n')
    .flatMap((text, index) => {
      const [, keyword, rest = ''] = /^\s*(\w+)[\s=]+(.*)/.exec(text) ?? []
      if (!keyword) return []
      const words = (rest.replace(/\s#.*/, '').match(/(?:"[^"]*"|\S)+/g) ?? []).map((word) => word.replaceAll('"', ''))
      const directive: Directive = { file, line: index + 1, keyword: keyword.toLowerCase(), words, match }
      if (directive.keyword === 'match') match = directive
      if (directive.keyword !== 'include') return directive
      return [directive, ...words.flatMap(filesNamedBy).flatMap((included) => directivesIn(included, match, depth + 1))]
    })
}

export function filesNamedBy(glob: string): string[] {
  const path = resolve(dirname(sshdConfigFile()), glob)
  const names = existsSync(dirname(path)) ? readdirSync(dirname(path)).sort() : []
  return names.filter((name) => matchesPattern(name, basename(path))).map((name) => join(dirname(path), name))
}
