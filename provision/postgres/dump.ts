// The hive's database as SQL text, which an older PostgreSQL reads too. pg_dump's own formats it would refuse.

import { createReadStream } from 'node:fs'
import { Transform } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { createGunzip } from 'node:zlib'
import { DATABASE } from '../../runtime/shared/names.ts'
import { type ShellOptions, shell, shellSync } from '../host/shell.ts'
import type { Postgres } from './admin.ts'

/** The server's own programs, because older ones on the PATH would refuse it, and the superuser's login for them. */
function serverPrograms(postgres: Postgres): Promise<{ folder: string; login: ShellOptions }> {
  return postgres.use(async (client, { host, port, user, peer }) => {
    const { rows } = await client.query("SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    const env = { PGHOST: host, PGPORT: String(port), PGUSER: user, PGPASSWORD: client.password ?? '' }
    return { folder: rows[0].setting, login: { as: peer, env } }
  }, 'postgres')
}

/** Gives a function that dumps one snapshot of the database into an open file. */
export async function dumper(postgres: Postgres): Promise<(file: number, ...flags: string[]) => void> {
  const { folder, login } = await serverPrograms(postgres)
  return (file, ...flags) => {
    const dump = shellSync({
      ...login,
      stdio: ['ignore', file, 'pipe'],
    })`${`${folder}/pg_dump`} --no-password ${flags} ${DATABASE}`
    if (!dump.ok) throw new Error(`pg_dump failed: ${dump.stderr.trim()}`)
  }
}

/** Runs a gzipped dump in one transaction. */
export async function loadDump(postgres: Postgres, path: string, database: string): Promise<void> {
  const { folder, login } = await serverPrograms(postgres)
  const flags = ['--no-psqlrc', '--no-password', '--quiet', '--single-transaction', '--set=ON_ERROR_STOP=1', '--file=-']
  const psql = shell({ ...login, stdio: ['pipe', 'ignore', 'pipe'] })`${`${folder}/psql`} ${flags} ${database}`
  const sent = pipeline(
    createReadStream(path, { highWaterMark: 2 ** 20 }),
    createGunzip({ chunkSize: 2 ** 20 }),
    adaptedDump(),
    psql.stdin,
  )
  const [{ ok, stderr }, fault] = await Promise.all([psql, sent.catch((error) => error)])
  if (!ok || fault) throw new Error(`PostgreSQL did not take the dump: ${stderr.trim().slice(-2000) || fault}`)
}

/** It comes at the head of a dump from PostgreSQL 17, and older servers lack it. */
const NEWER_SETTING = /^SET transaction_timeout = 0;$/m
/** Rows that are loaded frozen need no vacuum before the views are fast. A row of data has tabs, and so never matches. */
const COSTS_BEGIN = /(\nCOPY public\.task_costs \([^\t\n]+\) FROM stdin);\n/

function adaptedDump(): Transform {
  let isHead = true
  let isInCosts = false
  return new Transform({
    transform(chunk: Buffer, _, done) {
      if (isInCosts) return done(null, chunk)
      const text = isHead ? chunk.toString('latin1').replace(NEWER_SETTING, '') : chunk.toString('latin1')
      isHead = false
      isInCosts = COSTS_BEGIN.test(text)
      done(null, Buffer.from(text.replace(COSTS_BEGIN, '$1 WITH (FREEZE);\n'), 'latin1'))
    },
  })
}
