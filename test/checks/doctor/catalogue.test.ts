// The lists of checks, against the manual, the provisioning steps and the table of symptoms.

import { readFileSync } from 'node:fs'
import { describe, expect, test, vi } from 'vitest'
import { explain, SYMPTOMS } from '../../../checks/doctor/explain.ts'
import { MotherHost } from '../../../checks/doctor/mother/context.ts'
import { NodeHost } from '../../../checks/doctor/node/context.ts'
import { MOTHER_CHECKS as MOTHER, NODE_CHECKS as NODE } from '../../../checks/doctor.ts'
import { motherSteps } from '../../../provision/mother.ts'
import { nodeSteps } from '../../../provision/node.ts'
import { Postgres } from '../../../provision/postgres/admin.ts'

// Importing a script would run it.
vi.mock('../../../provision/cli/command.ts', async (original) => ({ ...(await original()), runCommand() {} }))

const SIDES = { mother: MOTHER, node: NODE }
const idsOf = (list) => list.map(({ id }) => id)

describe.each([
  ['mother', MOTHER, motherSteps(new Postgres()), new MotherHost()],
  ['node', NODE, nodeSteps(), new NodeHost()],
])('on a %s', (role, checks, steps, host) => {
  test('the manual lists every check, in order', () => {
    const manual = readFileSync(new URL('../../../docs/troubleshooting.md', import.meta.url), 'utf8')
    const section = manual.split(/^## /m).find((text) => text.startsWith(`Checks on a ${role}`))
    expect([...section.matchAll(/^\| `([\w-]+)` +\|/gm)].map(([, id]) => id)).toEqual(idsOf(checks))
  })

  test('one check answers for each provisioning step', () => {
    expect(idsOf(checks.flatMap((check) => check.steps?.(host) ?? [])).sort()).toEqual(idsOf(steps).sort())
  })

  test('a check rests only on earlier ones', () => {
    for (const [index, { needs = [], unless = [] }] of checks.entries())
      expect(idsOf(checks.slice(0, index))).toEqual(expect.arrayContaining([...needs, ...unless]))
  })

  test('symptoms name only checks that exist', () => {
    expect(idsOf(checks)).toEqual(
      expect.arrayContaining(SYMPTOMS.flatMap((symptom) => symptom[role]?.split(' ') ?? [])),
    )
  })
})

test.each([
  ['node-key', 'Permission denied (publickey)', 'node'],
  ['authorized-key', 'colibri@mother: Permission denied (publickey).', 'mother'],
  ['tailscale', 'ssh: connect to host mother port 22: Connection refused', 'mother node'],
  ['sshd', 'Connection refused', 'mother'],
  ['allowlist', 'rejected: colibri-mcp', 'mother node'],
  ['node-register', 'external MCP server returned error', 'mother'],
  ['peer-auth', 'FATAL:  Peer authentication failed for user "colibri"', 'mother'],
  ['grants', 'permission denied for table hive_nodes', 'mother'],
  ['schema', 'relation "hive_nodes" does not exist', 'mother'],
  ['mcp-host', 'ssh hangs, no response', 'mother'],
  ['reachable', 'The agent gets an MCP timeout', 'node'],
  ['capabilities', 'A node registers with capabilities {}', 'mother'],
])('%s is a suspect for %j', (id, text, sides) => {
  for (const role of sides.split(' ')) expect(explain(text, role, SIDES[role]).suspects).toContain(id)
})

test("PostgreSQL's refusal is not taken for ssh's, and an unknown text runs every check", () => {
  expect(explain('permission denied for table hive_nodes', 'mother', MOTHER).suspects).toEqual(['grants'])
  expect(explain('permission denied for table hive_nodes', 'node', NODE)).toEqual({
    elsewhere: ['grants'],
    isKnown: true,
  })
  expect(explain('the flux is low', 'mother', MOTHER)).toEqual({ elsewhere: [], isKnown: false })
})
