import { expect, test } from 'vitest'
import { readArguments, SSH_EXEC } from '../../../runtime/gateway/tool/definition.ts'

const withoutDescriptions = (schema) =>
  JSON.parse(JSON.stringify(schema, (key, value) => (key === 'description' ? undefined : value)))

test('the derived schemas hold only keywords that strict clients and model providers accept', () => {
  const [string, integer, boolean] = ['string', 'integer', 'boolean'].map((type) => ({ type }))
  expect(withoutDescriptions(SSH_EXEC.inputSchema)).toEqual({
    type: 'object',
    properties: {
      command: string,
      host: string,
      port: { type: 'integer', minimum: 1, maximum: 65_535, default: 22 },
      username: string,
      timeout_seconds: { type: 'number', maximum: 86_400, default: 30 },
      stdin: string,
      jump: string,
    },
    required: ['command'],
  })
  expect(Object.values(SSH_EXEC.inputSchema.properties).filter(({ description }) => !description)).toEqual([])
  expect(withoutDescriptions(SSH_EXEC.outputSchema)).toEqual({
    type: 'object',
    properties: {
      ok: boolean,
      exit_code: { anyOf: [integer, { type: 'null' }] },
      signal: string,
      stdout: string,
      stderr: string,
      truncated: boolean,
      stdout_bytes: integer,
      stderr_bytes: integer,
      may_still_run: boolean,
      error: {
        type: 'object',
        properties: { code: { type: 'string', enum: expect.arrayContaining(['timeout']) }, message: string },
        required: ['code', 'message'],
      },
    },
    required: ['ok'],
  })
})

test('null and blank count as not given, and numbers may come as text', () => {
  const given = { command: ' ls ', host: ' DB.example ', port: '2222', username: '', timeout_seconds: null }
  expect(readArguments(given)).toEqual({ command: ' ls ', host: 'db.example', port: 2222, timeout_seconds: 30 })
})

test.each([
  ['bastion', [{ host: 'bastion', port: 22 }]],
  [
    'ann@A.example:2222, [::1]:23',
    [
      { username: 'ann', host: 'a.example', port: 2222 },
      { host: '::1', port: 23 },
    ],
  ],
  ['ssh://ann@corp@gate:1', [{ username: 'ann@corp', host: 'gate', port: 1 }]],
  [['a', 'b'], undefined],
  ['none', []],
  ['a,', undefined],
  ['a:0', undefined],
  ['a b', undefined],
  ['::1', undefined],
  ['a,a,a,a,a,a,a,a,a', undefined],
])('jump %j is read as ssh -J reads it, or refused', (jump, hops) => {
  const read = () => readArguments({ command: 'ls', jump }).jump
  if (hops) expect(read()).toEqual(hops)
  else expect(read).toThrow('jump must be [USER@]HOST[:PORT]')
})

test('the description says how to write a file and run a long job, and is short enough for every provider', () => {
  expect(SSH_EXEC.description).toMatch(/cat > FILE.*stdin.*nohup/s)
  expect(SSH_EXEC.description.length).toBeLessThanOrEqual(1024)
})

test.each([0, 1.5, 1e30, 'ssh', true])('the port %j is refused with one sentence', (port) => {
  expect(() => readArguments({ command: 'ls', port })).toThrow(
    /^Nothing was run: port must be a whole number from 1 to 65535\.$/,
  )
})
