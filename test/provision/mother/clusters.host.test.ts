import { expect, test } from 'vitest'
import { hostForTest, provision, provisionOk } from '../../support/mother.ts'

test('of several clusters a flag picks one, and later runs remember it', async () => {
  const host = await hostForTest('servers')
  const version = await host.sh('ls /etc/postgresql')
  await host.sh(
    `pg_createcluster ${version} hive --socketdir /srv --locale C -- --no-sync >/dev/null && chown postgres /srv`,
  )
  expect((await provision(host, '--yes')).stderr).toContain(
    `several PostgreSQL clusters: ${version}/hive (port 5433), ${version}/main`,
  )
  expect((await provision(host, '--yes --cluster 9/none')).stderr).toContain('no PostgreSQL cluster 9/none')
  await provisionOk(host, `--yes --cluster ${version}/hive`)
  expect(JSON.parse(await host.read('/usr/local/etc/colibri/bridge.json'))).toEqual({ socketDir: '/srv', port: 5433 })
  expect(await host.sql("SELECT count(*) FROM pg_database WHERE datname = 'mother_hive'", 'postgres')).toBe('0')
  expect((await provisionOk(host)).changed).toBe(0)
  expect((await provision(host, `--cluster ${version}/main`)).error).toContain('No data moves')
})

test('a cluster that we create uses peer, never trust', async () => {
  const host = await hostForTest('servers')
  await host.sh('pg_dropcluster --stop $(ls /etc/postgresql) main')
  await provisionOk(host, '--yes')
  expect(await host.sql('SELECT DISTINCT type, auth_method FROM pg_hba_file_rules ORDER BY 1')).toBe(
    'host|scram-sha-256\nlocal|peer',
  )
})
