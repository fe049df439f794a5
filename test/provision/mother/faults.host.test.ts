import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { ROOT } from '../../support/images.ts'
import { AUTHORIZED_KEYS, hostForTest, provision, provisionOk } from '../../support/mother.ts'

test.each(['/var/db/colibri/.ssh', '/var/db/colibri-bridge'])(
  'a full disk under %s gives a clear error and the old file',
  async (folder) => {
    const host = await hostForTest('mother')
    await host.sh(`sed -i /probe/d ${AUTHORIZED_KEYS} && cp -a ${folder} /root/copy && mount -t tmpfs -o size=256k small ${folder}
    cp -a /root/copy/. ${folder} && ! cp /dev/zero ${folder}/filler`)
    const state = () => host.sh(`cat ${AUTHORIZED_KEYS} && find ${folder} -type f`)
    const before = await state()
    expect(await provision(host)).toMatchObject({ code: 1, stderr: expect.stringContaining('the disk is full') })
    expect(await state()).toBe(before)
    await host.sh(`rm ${folder}/filler`)
    await provisionOk(host)
  },
)

test('runs at the same time take turns', async () => {
  const host = await hostForTest('servers')
  const runs = await Promise.all([1, 2, 3].map(() => provision(host)))
  expect(runs.map(({ code, changed }) => `${code} ${changed > 0}`).sort()).toEqual(['0 false', '0 false', '0 true'])
})

test('upgrading the runtime while nodes are calling fails no call', async () => {
  const host = await hostForTest('mother')
  const caller = await callerWith(host)
  const session = await caller.session()
  let upgrading = true
  const keepCalling = async (call) => {
    let calls = 0
    for (; upgrading; calls++) await call()
    return calls
  }
  const callers = [
    keepCalling(async () => expect((await caller.report({})).stdout).toBe('INSERT 0 1\n')),
    keepCalling(async () => expect((await caller.call('tools')).code).toBe(0)),
  ]
  // Each release has the same length as the last.
  for (const release of ['Release1', 'Release2', 'Release3']) {
    await host.sh(
      `sed -i -z -E 's/\\\\\\n//g; s/(Register|Release.) a node/${release} a node/' ${ROOT}/dist/runtime/*mcp*.cjs`,
    )
    await provisionOk(host)
    expect((await caller.call('tools')).stdout).toContain(`${release} a node`)
  }
  upgrading = false
  const [reports] = await Promise.all(callers)
  expect(await host.sql('SELECT count(*) FROM task_costs')).toBe(`${reports}`)
  expect((await session.callTool({ name: 'node_register', arguments: { hostname: 'old' } })).isError).toBeFalsy()
  await session.close()
})

test('with hive_nodes lost, a new node does not inherit the costs of an old one', async () => {
  const host = await hostForTest('mother')
  const caller = await callerWith(host)
  await caller.register({ hostname: 'stick' })
  await caller.report({})
  await host.sql('DROP TABLE hive_nodes CASCADE')
  await provisionOk(host)
  await caller.register({ hostname: 'newcomer' })
  expect(await host.sql('SELECT count(*) FROM hive_nodes JOIN task_costs ON node_id = hive_nodes.id')).toBe('0')
})

const ALTERED_HEADS = [
  'ALTER FUNCTION colibri_admit SECURITY DEFINER',
  "ALTER FUNCTION colibri_report SET search_path = 'elsewhere'",
  'ALTER FUNCTION colibri_register STRICT',
  'ALTER FUNCTION colibri_node_of IMMUTABLE',
  'ALTER FUNCTION derive_capabilities SECURITY DEFINER',
  `DO $$ DECLARE renamed text := replace(pg_get_functiondef('colibri_amount'::regproc), '(value text)', '(other text)');
   BEGIN DROP FUNCTION colibri_amount; EXECUTE renamed; END $$`,
]

test('a function whose body is ours, and whose head is not, is put right', async () => {
  const host = await hostForTest('mother')
  const definitions = () =>
    host.sql("SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY proname")
  const before = await definitions()
  await host.sql(ALTERED_HEADS.join(';'))
  expect((await provisionOk(host)).changed).toBe(2)
  expect(await definitions()).toBe(before)
})
