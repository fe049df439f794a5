import { ToolSchema } from '@modelcontextprotocol/sdk/types.js'
import { expect, test } from 'vitest'
import { rawJson } from '../../../runtime/mcp/raw-json.ts'
import { checkTools } from '../../../runtime/mcp/tool-list.ts'

const inputSchema = { type: 'object' }
const good = { name: 'good', inputSchema }
const odd = (fields) => ({ name: 'odd', inputSchema, ...fields })
const withPattern = (pattern) => ({ type: 'object', properties: { a: { type: 'string', pattern } } })
const nullDefault = { inputSchema: { type: 'object', properties: { a: { default: null } } } }

test.each([
  [odd({ description: null, outputSchema: null, annotations: { title: null } }), odd({ annotations: {} })],
  [odd({ inputSchema: { type: 'object', required: null, properties: null } }), odd()],
  [odd(nullDefault), odd(nullDefault)],
  [odd({ later: [1], outputSchema: withPattern('a+') }), odd({ later: [1], outputSchema: withPattern('a+') })],
  [odd({ inputSchema: {} }), odd(), 'tool "odd" has no "type" in its inputSchema, and is served with "object"'],
  [{ name: 'odd' }, odd(), 'has no "type"'],
  [odd({ outputSchema: { type: 'array' } }), odd(), 'has an outputSchema that clients cannot use'],
  [odd({ outputSchema: { type: 'object', $ref: '#/$defs/gone' } }), odd(), 'has an outputSchema'],
  [odd({ outputSchema: withPattern('(?P<python>a)') }), odd(), 'has an outputSchema'],
  [odd({ inputSchema: { type: 'string' } }), undefined, 'tool "odd" is left out: its inputSchema.type is not as MCP'],
  [odd({ name: 'two\nlines', description: 7 }), undefined, 'tool "two\\nlines" is left out: its description'],
  [{ inputSchema }, undefined, 'tool number 1 is left out: its name'],
  [null, undefined, 'tool number 1 is left out'],
  ['odd', undefined, 'tool number 1 is left out'],
])('%j costs no other tool', (given, served, flaw?) => {
  const { tools, flaws } = checkTools([given, good].map(rawJson))
  const definitions = [...tools.values()].map((tool) => tool.parse())
  expect(definitions).toEqual([served, good].filter(Boolean))
  for (const definition of definitions) ToolSchema.parse(definition)
  expect(flaws).toEqual(flaw ? [expect.stringContaining(flaw)] : [])
})
