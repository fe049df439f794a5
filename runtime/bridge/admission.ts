// Whether a key may call now. The table hive_keys and its line in authorized_keys must both say so.
import { existsSync, readFileSync } from 'node:fs'
import type pg from 'pg'
import { AUTHORIZED_KEYS } from '../shared/names.ts'
import { callerArguments } from './caller.ts'

/** Our line for a key ends so, once the key's limits have changed. */
const REVISION = / revision=(\d{1,9})\s*$/

export const revisionOf = (line: string): number => Number(REVISION.exec(line)?.[1] ?? 0)

export const withRevision = (line: string, revision = 0): string =>
  line.replace(REVISION, '') + (revision > 0 ? ` revision=${revision}` : '')

/** Undefined where the key has no line, or only a comment. */
export function lineRevision(key: string): number | undefined {
  const option = ` ${callerArguments({ key })}"`
  const text = existsSync(AUTHORIZED_KEYS) ? readFileSync(AUTHORIZED_KEYS, 'latin1') : ''
  const line = text.split('\n').find((each) => each.includes(option) && !each.trimStart().startsWith('#'))
  return line === undefined ? undefined : revisionOf(line)
}

/** Throws for a key that may not call. False means that the caller has its share of the connections already. */
export async function enter(client: pg.ClientBase, key: string): Promise<boolean> {
  const values = [key, lineRevision(key)]
  return (await client.query('SELECT colibri_enter($1, $2) AS has_place', values)).rows[0].has_place
}
