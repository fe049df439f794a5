// Commands that change sshd's config, for the operator to paste. The kit never runs them.

import { dirname } from 'node:path'
import { ACCOUNT } from '../../runtime/shared/names.ts'
import { commandLine, quote } from '../../runtime/shared/text.ts'
import { system } from '../host/system.ts'
import { type Directive, sshdConfigFile, sshdDirectives } from './config.ts'
import type { Admission, Refusal } from './policy.ts'

/** Makes sshd read its config again, unless that is broken. */
export function thenReload(commands: string[] = []): string {
  return [...commands, system.sshdTestCommand(), system.sshdReloadCommand()].join(' && ')
}

/** sshd keeps the first value that it reads, and a Match block ends with its file. So ours go into a file that is read first. */
function readFirst(name: string, lines: string[]): string[] {
  const config = sshdConfigFile()
  const dropIns = `${dirname(config)}/sshd_config.d`
  const [first] = sshdDirectives()
  const hasDropIns = first?.keyword === 'include' && first.words[0] === `${dropIns}/*.conf`
  const file = hasDropIns ? `${dropIns}/00-${name}.conf` : `${dirname(config)}/${name}.conf`
  const write = `${commandLine('printf', '%s\\n', ...lines)} ${lines.length > 1 ? '>>' : '>'} ${file}`
  if (hasDropIns || sshdDirectives().some(({ keyword, words }) => keyword === 'include' && words.includes(file)))
    return [write]
  return [write, `cp -p ${config} ${config}.bak`, `echo 'Include ${file}' | cat - ${config}.bak > ${config}`]
}

export function globalSettingCommand(keyword: string, value: string): string {
  return thenReload(readFirst(`${ACCOUNT}-${keyword.toLowerCase()}`, [`${keyword} ${value}`]))
}

/** Changes settings for the hive's account, and for nobody else. */
export function accountSettingsCommand(settings: string[]): string {
  return thenReload(readFirst(ACCOUNT, [`Match User ${ACCOUNT}`, ...settings.map((line) => `  ${line}`)]))
}

/** Lifts the refusals for the hive's account, and for nobody else. Without `ranges`, from anywhere. */
function admissionCommand(refusals: Refusal[], ranges: string[]): string {
  const settings = new Set<string>()
  const edits = new Map<string, Set<string>>()
  const edit = ({ file, line }: Directive, script: string): void => {
    edits.set(file, (edits.get(file) ?? new Set<string>()).add(`${line}${script}`))
  }
  for (const { keyword, allowedBy, entry } of refusals) {
    if (allowedBy) settings.add(`  ${keyword} ${allowedBy}`)
    for (const denial of entry ? directivesWith(keyword, entry) : []) {
      const others = denial.words.filter((word) => word !== entry)
      if (entry?.split('@')[0] === ACCOUNT) {
        const kept = others.map((word) => (word.includes(' ') ? `"${word}"` : word).replace(/[\\&|]/g, '\\$&'))
        edit(denial, kept.length > 0 ? `s|[Dd].*|${keyword} ${kept.join(' ')}|` : 's|^|#|')
      }
      // The denials of Match blocks add up, and only replace the global ones.
      else if (denial.match) edit(denial.match, `s|[Mm][A-Za-z]*( +[Aa]ll *$)?|Match User *,!${ACCOUNT}|`)
      else settings.add(`  ${keyword} none`)
    }
  }
  const from = ranges.length > 0 ? ` Address ${[...new Set(ranges.flatMap((range) => range.split(',')))]}` : ''
  return thenReload([
    ...[...edits].map(
      ([file, scripts]) => `sed -E -i.bak ${[...scripts].map((it) => `-e ${quote(it)} `).join('')}${quote(file)}`,
    ),
    ...(settings.size > 0 ? readFirst(ACCOUNT, [`Match User ${ACCOUNT}${from}`, ...settings]) : []),
  ])
}

export function directivesWith(keyword: string, word?: string): Directive[] {
  return sshdDirectives().filter((it) => it.keyword === keyword.toLowerCase() && (!word || it.words.includes(word)))
}

/** Lifts these refusals, for these ranges only. */
export function commandToAdmit(refused: Admission[]): string {
  const ranges = refused.map(({ range }) => range)
  return admissionCommand(
    refused.flatMap(({ refusals }) => refusals),
    ranges.includes('*') ? [] : ranges,
  )
}
