import { expect, test } from 'vitest'
import { registration } from '../../support/calls.ts'
import { ROOT } from '../../support/images.ts'
import { AUTHORIZED_KEYS, hbaPathOf, openCheckout, provision, provisionOk, REGISTRY } from '../../support/mother.ts'

import { OLD_KEY, oldMother } from './old-mother.ts'

const SMALL_SERVER = `${ROOT}/test/support/small-server`

const OLDEST_SCHEMA = `
  ALTER TABLE hive_nodes RENAME TO usb_nodes;
  ALTER TABLE usb_nodes DROP node_type, ADD rack text DEFAULT 'r1';
  ALTER TABLE task_costs ALTER cost_usd TYPE double precision, ALTER screenshot_uuid TYPE varchar(36);
  CREATE ROLE keeper; CREATE ROLE reader;
  ALTER TABLE usb_nodes OWNER TO keeper;
  GRANT SELECT (hostname) ON usb_nodes TO reader;
  CREATE TABLE build_queue (node_id integer REFERENCES usb_nodes, job text);
  INSERT INTO build_queue SELECT id, 'kernel' FROM usb_nodes;
  CREATE TABLE audit_log (hostname text, nodes bigint);
  GRANT INSERT, DELETE ON audit_log, task_costs TO colibri;
  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO audit_log SELECT NEW.hostname, count(*) FROM usb_nodes; RETURN NEW; END $$;
  CREATE TRIGGER audit AFTER INSERT OR UPDATE ON usb_nodes FOR EACH ROW EXECUTE FUNCTION audit();`

test('the oldest kind of mother keeps every row, column, grant and owner, and its sticks go on working', async () => {
  const { host, stick } = await oldMother()
  await host.sql(OLDEST_SCHEMA)
  await host.sh('usermod -s /usr/sbin/nologin colibri')
  const rows = () =>
    host.sql(`SELECT id, hostname, machine_id, hw_profile, capabilities, last_seen, rack FROM usb_nodes;
      SELECT id, node_id, cost_usd, finished_at FROM task_costs; TABLE build_queue; TABLE audit_log;
      SELECT prosrc FROM pg_proc WHERE proname = 'derive_capabilities'`)
  const before = await rows()

  const run = await provisionOk(host)
  expect(await rows()).toBe(before)
  expect(run.step('capabilities').notes[0]).toContain('is not ours, and is kept')
  expect(run.step('grants').notes[0]).toContain('UPDATE ON task_costs, DELETE ON task_costs')
  expect(
    await host.sql("SELECT relowner::regrole, relkind FROM pg_class WHERE relname ~ '^(usb|hive)_nodes$' ORDER BY 2"),
  ).toBe('keeper|r\nkeeper|v')
  expect(await host.sql('SET ROLE reader; SELECT hostname FROM usb_nodes; SELECT hostname FROM hive_nodes')).toBe(
    'stick\nstick',
  )

  const dump = await host.sh('ls /var/db/colibri-bridge/backups/mother_hive.*.sql')
  expect(await host.sh(`stat -c '%U %a' ${dump}`)).toBe('root 600')
  expect(await host.read(dump)).toMatch(/COPY public.usb_nodes .*\n1\tstick\t/)
  expect(await host.sh('cat /var/db/colibri-bridge/replaced/colibri-mcp-ssh')).toContain('psql')
  expect((await host.run(`ls ${OLD_KEY}`)).code).toBe(2)

  const capabilitiesOf = async (hw_profile) => (await stick.register({ hostname: 'stick', hw_profile })).capabilities
  expect(await capabilitiesOf({ gpu: [{ vendor: 'Theirs' }] })).toEqual({
    has_gpu: true,
    gpu_vendor: 'Theirs',
    can_run_local_llm: false,
    inference_tier: 'gpu',
  })
  expect(await capabilitiesOf({ colibri: { gpus: [{ vendor: 'NVIDIA', vram_gb: 24 }] } })).toMatchObject({
    gpu_vendor: 'nvidia',
    can_run_local_llm: true,
  })
  // Their function raises on this one.
  expect(await capabilitiesOf({ ram_gb: 'unknown' })).toMatchObject({ inference_tier: 'unknown' })
  expect(await host.sql('SELECT hw_profile, (SELECT count(*) FROM audit_log) FROM hive_nodes')).toBe(
    '{"ram_gb": "unknown"}|3',
  )
  // The operator's own statements fire their function too.
  await stick.register({ hostname: 'ours', hw_profile: { colibri: { ram_gb: 64 } } })
  await host.sql("UPDATE hive_nodes SET status = 'offline'")
  expect(
    await host.sql("SELECT hw_profile -> 'ram_gb', capabilities ->> 'inference_tier' FROM hive_nodes ORDER BY id"),
  ).toBe('"unknown"|unknown\n|cpu')
  expect((await stick.report({ cost_usd: '0.1234567890123456789' })).stdout).toBe('INSERT 0 1\n')
  expect(await host.sql('SELECT sum(cost_usd) FROM task_costs WHERE node_id = 1')).toBe('0.3734567890123456789')
  expect((await provisionOk(host, '--check')).changed).toBe(0)
})

test('columns of other types keep them, and take what nodes send', async () => {
  const { host, stick } = await oldMother()
  await host.sql(`CREATE TYPE kind AS ENUM ('unknown', 'disk'); CREATE TYPE state AS ENUM ('offline', 'online');
    ALTER TABLE hive_nodes ALTER node_type DROP DEFAULT, ALTER status DROP DEFAULT, ALTER last_seen TYPE timestamp,
      ALTER node_type TYPE kind USING node_type::kind, ALTER status TYPE state USING status::state, ALTER hw_profile TYPE json;
    ALTER TABLE task_costs ALTER task_id TYPE uuid USING NULL, ALTER screenshot_uuid TYPE uuid USING NULL,
      ALTER input_tokens TYPE integer, ALTER cost_usd TYPE numeric(10, 4)`)
  await provisionOk(host)
  const uuid = '11111111-2222-3333-4444-555555555555'
  await stick.register({ hostname: 'stick', node_type: 'disk' })
  expect((await stick.report({ task_id: uuid, screenshot_uuid: uuid, cost_usd: 1.5e-7 })).code).toBe(0)
  const stored =
    'SELECT node_type, task_id, cost_usd FROM hive_nodes JOIN task_costs ON node_id = hive_nodes.id AND screenshot_uuid = task_id'
  expect(await host.sql(stored)).toBe(`disk|${uuid}|0.00000015`)
  expect(await host.sh('colibri-bridge hive nodes && colibri-bridge hive dashboard --out /root/page.html')).toContain(
    'stick',
  )
})

test('without the private half, the old key still works, and exporting stops and names rotate', async () => {
  const { host, stick } = await oldMother()
  await host.sh(`rm ${OLD_KEY}*`)
  expect(await provision(host, '--seed /root/seed')).toMatchObject({
    code: 1,
    changed: 0,
    stderr: expect.stringContaining('rotate'),
  })
  await provisionOk(host)
  expect((await stick.register({ hostname: 'stick' })).hostname).toBe('stick')
  expect(await host.sql('SELECT name, kind FROM hive_keys')).toBe('mother-mcp-20250601|shared')
})

test("upstream's programs are installed and kept, and nodes reach their tools", async () => {
  const { host, stick } = await oldMother()
  await openCheckout(host)
  // Shell stand-ins for upstream's compiled programs.
  for (const [program, tool] of Object.entries({
    'colibri-mcp': 'colibri_status',
    'geodesic-dome-mcp': 'dome',
    'mother-build-mcp': 'build',
  })) {
    await host.write(
      `/root/release/${program}`,
      `#!/bin/sh\nset -u\n: $USER $LOGNAME\nexec ${SMALL_SERVER} ${tool}\n`,
      '755',
    )
  }
  await host.sh(`touch /root/release/{colibri-mcp.d,libcolibri.so,colibri-mcp-ssh}
    jq '.servers += {"geodesic-dome": {command: "/usr/local/bin/geodesic-dome-mcp"}, "builder": {command: "/usr/local/bin/mother-build-mcp"}}' ${REGISTRY} >/root/r && cp /root/r ${REGISTRY}`)
  expect((await provisionOk(host, '--programs /root/release')).step('programs').changes).toHaveLength(3)
  const again = await provisionOk(host)
  expect([again.changed, again.step('mcp-host').notes]).toEqual([
    0,
    [expect.stringContaining('is not ours, and is kept')],
  ])
  await host.sh(`cmp /root/release/colibri-mcp /usr/local/bin/colibri-mcp && cmp /root/r ${REGISTRY}`)

  const session = await stick.session()
  expect((await session.listTools()).tools.map(({ name }) => name)).toEqual([
    'node_register',
    'dome',
    'build',
    'colibri_status',
  ])
  for (const name of ['dome', 'build', 'colibri_status'])
    expect((await session.callTool({ name })).content[0].text).toBe(`${name} of ${name}`)
  await session.close()
})

test('a hosted program that starts the registration tool registers as the key that called', async () => {
  const { host, stick } = await oldMother()
  await host.write(
    '/usr/local/bin/colibri-mcp',
    `#!/bin/sh\necho '${registration({ hostname: 'relayed' })}' | node-register-mcp >&2\n`,
    '755',
  )
  await provisionOk(host)
  await stick.call('tools')
  expect(
    await host.sql(
      "SELECT name FROM hive_nodes JOIN hive_keys ON fingerprint = key_fingerprint WHERE hostname = 'relayed'",
    ),
  ).toBe('mother-mcp-20250601')
})

test('--uninstall gives the old mother back, with all that was stored since', async () => {
  const { host, stick } = await oldMother()
  await host.sh(
    'mkdir /home/op && mv /usr/local/bin/colibri-mcp-ssh /home/op && chown -R nobody /home/op && ln -s /home/op/colibri-mcp-ssh /usr/local/bin',
  )
  const files = `/home/op/* ${AUTHORIZED_KEYS} ${OLD_KEY} ${REGISTRY} ${await hbaPathOf(host)} /usr/local/bin/{colibri-mcp*,node-register-mcp} /etc/passwd`
  const state = () =>
    host.sh(`sha256sum ${files} && stat -c '%U %a' ${files} && ls /usr/local/lib /usr/local/etc/colibri`)
  const before = await state()
  await provisionOk(host)
  expect(await host.sh('stat -c %F /usr/local/bin/colibri-mcp-ssh')).toBe('regular file')
  await stick.report({})
  await provisionOk(host, '--uninstall --yes')
  expect(await state()).toBe(before)
  expect((await stick.report({})).stdout).toBe('INSERT 0 1\n')
  expect(await host.sql('SELECT count(*) FROM task_costs')).toBe('3')
})
