import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { KIT_ROOT, template } from '../host/kit.ts'
import type { Postgres } from './admin.ts'

/** The names of the files in a folder of templates/sql, without their ending. */
export function sqlFiles(folder: 'migrations' | 'functions'): string[] {
  const names = readdirSync(join(KIT_ROOT, 'templates/sql', folder)).filter((name) => name.endsWith('.sql'))
  return names.map((name) => name.slice(0, -'.sql'.length)).sort()
}

export function functionSql(name: string): string {
  return template(`sql/functions/${name}.sql`)
}

/** How each function in the database compares with the kit's. One that is missing there is missing here. */
export async function compareFunctions(postgres: Postgres, names: string[]): Promise<Map<string, 'same' | 'other'>> {
  const found = await postgres.rows<{ proname: string; prosrc: string }>(
    "SELECT proname, prosrc FROM pg_proc WHERE proname = ANY($1) AND pronamespace = to_regnamespace('public')",
    [names],
  )
  return new Map(
    found.map(({ proname, prosrc }) => [proname, prosrc === functionSql(proname).split('$$')[1] ? 'same' : 'other']),
  )
}
