// What a backup holds: gathering it from a mother, and reading it again. docs/recovery.md describes the format.

import { chmodSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { basename, dirname, join } from 'node:path'
import * as z from 'zod'
import { makeFolders, namesIn, synced } from '../../runtime/shared/files.ts'
import { ACCOUNT, AUTHORIZED_KEYS, BRIDGE_CONFIG, CONFIG_DIR, DATABASE, VERSION } from '../../runtime/shared/names.ts'
import { addressText } from '../../runtime/shared/text.ts'
import { checkFields } from '../../runtime/shared/validate.ts'
import { readIfThere } from '../engine/files.ts'
import { Obstacle } from '../engine/obstacle.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { findAccount, permits, READ } from '../host/accounts.ts'
import { ledgerText, parseLedger } from '../keys/ledger.ts'
import type { KeyRecord } from '../keys/state.ts'
import type { KeyStore } from '../keys/store.ts'
import { dumper } from '../postgres/dump.ts'
import { newestSchema, schemaVersion } from '../postgres/versions.ts'
import { motherEndpoint } from '../seed/address.ts'
import { hostKeyFiles, localSshdSettings } from '../sshd/settings.ts'

const FORMAT = 1

const MANIFEST = z.object({
  format: z.number(),
  kit: z.string(),
  hostname: z.string(),
  created_at: z.iso.datetime(),
  schema: z.number(),
  /** Where new seeds lead. */
  address: z.string(),
  /** In the order of sshd's config. */
  host_keys: z.array(z.object({ file: z.string().regex(/^[^/]+$/), type: z.string(), fingerprint: z.string() })),
  /** Those that own something in the database, or have rights there. */
  roles: z.array(z.string()),
  superusers: z.array(z.string()),
  /** On the database as a whole, which a dump leaves out. Without a role it is PUBLIC's. */
  database_rights: z.array(
    z.object({ right: z.enum(['CONNECT', 'CREATE', 'TEMPORARY']), role: z.string().nullable() }),
  ),
  connection_limit: z.int(),
})
export type Manifest = z.output<typeof MANIFEST>

type DatabaseFacts = Pick<Manifest, 'roles' | 'superusers' | 'database_rights' | 'connection_limit'>
const DATABASE_FACTS = `SELECT
  ARRAY(SELECT DISTINCT rolname::text FROM pg_shdepend JOIN pg_roles ON pg_roles.oid = refobjid
        WHERE dbid = hive.oid OR (classid, objid) = (hive.tableoid, hive.oid)) AS roles,
  ARRAY(SELECT rolname::text FROM pg_roles WHERE rolsuper) AS superusers,
  ARRAY(SELECT json_build_object('right', privilege_type, 'role', rolname)
        FROM aclexplode(coalesce(datacl, acldefault('d', datdba))) LEFT JOIN pg_roles ON pg_roles.oid = grantee
        WHERE rolsuper IS NOT TRUE) AS database_rights,
  coalesce((SELECT rolconnlimit FROM pg_roles WHERE rolname = $1), -1) AS connection_limit
  FROM pg_database AS hive WHERE datname = $2`

/** Writes all that makes this mother into `folder`. Gives the manifest, and the entries in the order for the archive. */
export async function gather(store: KeyStore, folder: string): Promise<{ manifest: Manifest; entries: string[] }> {
  const { postgres } = store
  const entries: string[] = []
  const add = (name: string, content: Buffer | string | undefined, mode = 0o600): void => {
    if (content === undefined) return
    makeFolders(dirname(join(folder, name)))
    writeFileSync(join(folder, name), content)
    chmodSync(join(folder, name), mode)
    entries.push(name)
  }
  const createdAt = new Date()
  const dump = await dumper(postgres)
  synced(join(folder, 'database.sql.gz'), 'wx', (file) =>
    dump(file, '--compress=1', '--no-tablespaces', '--no-subscriptions'),
  )

  // After the dump, so that no change of keys is in the database alone.
  const { keys, shared } = await store.load()
  add('ledger.json', ledgerText(keys))
  add('mother-mcp', shared?.privateKey)
  add('authorized_keys', readIfThere(AUTHORIZED_KEYS))
  const account = await findAccount(ACCOUNT)
  for (const path of namesIn(CONFIG_DIR).map((name) => join(CONFIG_DIR, name))) {
    const stats = statSync(path, { throwIfNoEntry: false })
    if (!stats?.isFile() || path === BRIDGE_CONFIG) continue
    const mode = permits(stats, READ) ? 0o644 : permits(stats, READ, account) ? 0o640 : 0o600
    add(`config/${basename(path)}`, readIfThere(path), mode)
  }
  const hostKeys = (await hostKeyFiles()).map(({ path, key }, index, all) => {
    const isTaken = all.slice(0, index).some((other) => basename(other.path) === basename(path))
    const file = basename(path) + (isTaken ? `-${index}` : '')
    add(`host-keys/${file}`, readFileSync(path))
    return { file, type: key.type, fingerprint: fingerprintOf(key) }
  })
  const settings = [...(await localSshdSettings())].flatMap(([keyword, values]) =>
    values.map((value) => `${keyword} ${value}\n`),
  )
  add('for-reading/sshd_config', settings.join(''))
  add('for-reading/pg_hba.conf', readFileSync((await postgres.server())?.hbaFile ?? '/dev/null'))

  const [facts] = await postgres.rows<DatabaseFacts>(DATABASE_FACTS, [ACCOUNT, DATABASE])
  const manifest = {
    format: FORMAT,
    kit: VERSION,
    hostname: hostname(),
    created_at: createdAt.toISOString(),
    schema: await schemaVersion(postgres),
    address: addressText(await motherEndpoint()),
    host_keys: hostKeys,
    ...(facts as DatabaseFacts),
  }
  add('manifest.json', `${JSON.stringify(manifest, null, 2)}\n`)
  return { manifest, entries: [...entries.toReversed(), 'database.sql.gz'] }
}

/** A backup that has been checked, and lies unpacked in a folder. */
export interface Backup {
  manifest: Manifest
  checksum: string
  dumpFile: string
  keys: KeyRecord[]
  /** Undefined where it has no such entry. */
  read(name: string): Buffer | undefined
  /** In their modes, the group is the hive's account. */
  configFiles: { name: string; unpacked: string; mode: number }[]
}

export function openBackup(folder: string, checksum: string): Backup {
  const read = (name: string): Buffer | undefined => readIfThere(join(folder, name))
  const found = JSON.parse(String(read('manifest.json')))
  if (found.format > FORMAT || found.schema > newestSchema())
    throw new Obstacle(`the backup is from colibri-bridge ${found.kit}, which is newer than this one`, {
      advice: 'Run that release, or a later one.',
    })
  return {
    manifest: checkFields(MANIFEST, found),
    checksum,
    dumpFile: join(folder, 'database.sql.gz'),
    keys: parseLedger(read('ledger.json') as Buffer),
    read,
    configFiles: namesIn(join(folder, 'config')).map((name) => {
      const unpacked = join(folder, 'config', name)
      return { name, unpacked, mode: statSync(unpacked).mode & 0o644 }
    }),
  }
}
