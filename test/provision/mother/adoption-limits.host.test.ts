// Old mothers that differ from the baseline in ways that must not cost them their working bridge.
import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { AUTHORIZED_KEYS, dumpOf, provision, provisionOk } from '../../support/mother.ts'
import { oldMother } from './old-mother.ts'

test('what the migrations cannot work with is named before any change', async () => {
  const { host } = await oldMother()
  for (const [make, undo, message] of [
    [
      'CREATE SCHEMA own; ALTER TABLE hive_nodes SET SCHEMA own',
      'ALTER TABLE own.hive_nodes SET SCHEMA public',
      'own.hive_nodes is outside the schema public',
    ],
    [
      'ALTER SEQUENCE task_costs_id_seq OWNED BY NONE',
      'ALTER SEQUENCE task_costs_id_seq OWNED BY task_costs.id',
      'task_costs.id is not a serial',
    ],
    [
      'ALTER TABLE task_costs ALTER cost_usd TYPE real; CREATE VIEW spend AS SELECT cost_usd FROM task_costs',
      'DROP VIEW spend',
      'these views use it: spend',
    ],
    [
      'CREATE TABLE colibri_migrations AS SELECT 999 AS version',
      'DROP TABLE colibri_migrations',
      'schema has version 999',
    ],
  ]) {
    await host.sql(make)
    expect(await provision(host)).toMatchObject({ code: 1, changed: 0, stderr: expect.stringContaining(message) })
    await host.sql(undo)
  }
})

test('a migration that fails changes nothing, and a runtime that fails replaces no script', async () => {
  const { host, stick } = await oldMother()
  await host.sql(`ALTER ROLE colibri CONNECTION LIMIT 5;
    CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no functions here'; END $$;
    CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION refuse()`)
  const before = await dumpOf(host)
  expect((await provision(host)).step('schema').error).toContain('no functions here')
  expect(await dumpOf(host)).toBe(before)

  await host.sql('DROP EVENT TRIGGER refuse; ALTER TABLE task_costs ADD CONSTRAINT linked CHECK (node_id IS NOT NULL)')
  expect((await provision(host)).stderr).toMatch(/the old one stays: .*"linked"/)
  expect(await host.read('/usr/local/bin/colibri-mcp-ssh')).toContain('psql')
  expect((await stick.report({})).stdout).toBe('INSERT 0 1\n')
})

test("an owner's dumps go on working, default privileges open no key, and a machine may have one row only", async () => {
  const { host } = await oldMother()
  await host.sql(`ALTER TABLE hive_nodes OWNER TO colibri, ADD UNIQUE (machine_id); ALTER TABLE task_costs OWNER TO colibri;
    ALTER DEFAULT PRIVILEGES GRANT INSERT, UPDATE ON TABLES TO colibri`)
  await provisionOk(host)
  expect(await host.sh('cd / && sudo -u colibri pg_dump mother_hive')).toContain('COPY public.hive_keys')
  expect(
    (await host.run("cd / && sudo -u colibri psql mother_hive -c 'UPDATE hive_keys SET revoked_at = NULL'")).stderr,
  ).toContain('permission denied')

  await host.sh('colibri-bridge seed --to /root/own --node own --address 127.0.0.1')
  const own = await callerWith(host, '/root/own')
  for (const _ of [1, 2]) expect((await own.register({ hostname: 'stick', machine_id: 'm1' })).hostname).toBe('own')

  // A restriction that came after the adoption outlasts it.
  await host.sh(`sed -i '1s/^/from="10.0.0.0\\/8",/' ${AUTHORIZED_KEYS}`)
  await provisionOk(host, '--uninstall --yes')
  expect(await host.read(AUTHORIZED_KEYS)).toMatch(
    /^from="10.0.0.0\/8",command="\/usr\/local\/bin\/colibri-mcp-ssh",restrict [^\n]*\n$/,
  )
})
