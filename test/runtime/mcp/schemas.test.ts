import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv'
import { expect, test } from 'vitest'
import { registerTool } from '../../../runtime/bridge/register.ts'
import { hiveTools } from '../../../runtime/hive/tools.ts'
import { externalTools } from '../../../runtime/node/external-tools.ts'

// A call that passes the check gets as far as this.
const database = { use: async () => ({ rows: [{ node: {} }] }) }
const tools = [registerTool(database, {}), ...hiveTools(database), ...externalTools({}, {})]
const named = (name) => tools.find(({ definition }) => definition.name === name)

test.each([
  ...[1, 300, 86_400].map((heartbeat_seconds) => ['node_register', { hostname: 'a', heartbeat_seconds }, true]),
  ...[0, -1, 1.5, 86_401, '300'].map((heartbeat_seconds) => [
    'node_register',
    { hostname: 'a', heartbeat_seconds },
    false,
  ]),
  ['node_register', {}, false],
  ['node_register', { hostname: 'a b' }, false],
  ['node_register', { hostname: 'a', machine_id: 'x'.repeat(129) }, false],
  ['node_register', { hostname: 'a', hw_profile: [] }, false],
  ['node_register', { hostname: 'a', hw_profile: { any: [1] }, other: 1 }, true],
  ['hive_nodes', { min_ram: -1 }, false],
  ['hive_nodes', { capability: { has_gpu: [] } }, false],
  ['hive_nodes', { capability: { has_gpu: true }, limit: 1 }, true],
  ['hive_costs', { limit: 50_001 }, false],
  ['hive_costs', { other: 1 }, false],
])('the check and the schema of %s agree on %j', async (name, args, isValid) => {
  const { definition, call } = named(name)
  const bySchema = new AjvJsonSchemaValidator().getValidator(definition.inputSchema)(args).valid
  const byCheck = await call(args, {}).then(
    () => true,
    (error) => error.code !== -32602,
  )
  expect([bySchema, byCheck]).toEqual([isValid, isValid])
})

test('every argument has one plain type, and null passes for one that is left out', async () => {
  for (const { definition } of tools) {
    for (const field of Object.values(definition.inputSchema.properties)) expect(field.type).toBeTypeOf('string')
  }
  expect(named('colibri_external_mcp_call_tool').definition.inputSchema.required).toEqual(['server', 'tool'])
  const nulls = { node_type: null, machine_id: null, hw_profile: null, heartbeat_seconds: null }
  await expect(named('node_register').call({ hostname: 'a', ...nulls }, {})).resolves.toBeDefined()
})
