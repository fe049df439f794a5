import { spawnSync } from 'node:child_process'
import { DATABASE } from '../../runtime/names.ts'
import { backupPath, writePrivate } from '../host/state.ts'
import type { Postgres } from './admin.ts'

/** Writes the hive's database to a file that only root can read. */
export function dumpDatabase(postgres: Postgres): Promise<void> {
  return postgres.use(async (client, { host, port, user, peer }) => {
    // The server's own pg_dump: an older one on the PATH would refuse it.
    const { rows } = await client.query("SELECT setting || '/pg_dump' AS program FROM pg_config WHERE name = 'BINDIR'")
    const env = { PGHOST: host, PGPORT: String(port), PGUSER: user, PGPASSWORD: client.password ?? '' }
    writePrivate(`${backupPath(DATABASE)}.sql`, (file) => {
      const { status, error, stderr } = spawnSync(rows[0].program, ['--no-password', '--create', DATABASE], {
        ...(peer && { uid: peer.uid, gid: peer.gid }),
        cwd: '/',
        env,
        stdio: ['ignore', file, 'pipe'],
      })
      if (status !== 0) throw new Error(`pg_dump failed: ${error?.message ?? stderr.toString().trim()}`)
    })
  })
}
