import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import type pg from 'pg'
import { codeOf } from '../../runtime/shared/errors.ts'
import { KIT_ROOT, template } from '../host/kit.ts'
import type { Postgres } from './admin.ts'

const INVALID_FUNCTION_DEFINITION = '42P13'

/** The names of the files in a folder of templates/sql, without their ending. */
export function sqlFiles(folder: 'migrations' | 'functions'): string[] {
  const names = readdirSync(join(KIT_ROOT, 'templates/sql', folder)).filter((name) => name.endsWith('.sql'))
  return names.map((name) => name.slice(0, -'.sql'.length)).sort()
}

export function functionSql(name: string): string {
  return template(`sql/functions/${name}.sql`)
}

interface StoredFunction {
  name: string
  /** As PostgreSQL prints it, with its arguments, result, language, volatility, SECURITY DEFINER and settings. */
  definition: string
  body: string
}

/** The functions of these names. One name may have several, with other arguments. */
export function storedFunctions(postgres: Postgres, names: string[]): Promise<StoredFunction[]> {
  return postgres.rows<StoredFunction>(
    `SELECT proname AS name, pg_get_functiondef(oid) AS definition, prosrc AS body
     FROM pg_proc WHERE proname = ANY($1) AND pronamespace = to_regnamespace('public') AND prokind = 'f'`,
    [names],
  )
}

export const hasOurBody = ({ name, body }: StoredFunction): boolean => body === functionSql(name).split('$$')[1]

/** Our files write a function's head in PostgreSQL's own words and order, so the two can be compared as text. */
export function isOurs(stored: StoredFunction): boolean {
  const headOf = (sql: string): string =>
    (/FUNCTION (?:public\.)?(.*?)\sAS \$\w*\$/s.exec(sql)?.[1] ?? '')
      .replace(/\s+/g, ' ')
      .replace(/\( | \)/g, (it) => it.trim())
  return hasOurBody(stored) && headOf(stored.definition) === headOf(functionSql(stored.name))
}

/** Within a transaction. CREATE OR REPLACE can't change a result or an argument's name, so such a function is dropped first. */
export async function installFunction(client: pg.Client, name: string): Promise<void> {
  await client.query('SAVEPOINT replacing')
  await client.query(functionSql(name)).catch(async (error) => {
    if (codeOf(error) !== INVALID_FUNCTION_DEFINITION) throw error
    await client.query(`ROLLBACK TO replacing; DROP FUNCTION ${name}; ${functionSql(name)}`)
  })
}
