import { FrameSplitter, parseFrame } from '../mcp/framing.ts'
import { isObject } from '../mcp/json-rpc.ts'
import { jsonResult, type Tool, type ToolDefinition } from '../mcp/tool.ts'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { checkRules, optional, rule } from '../shared/validate.ts'
import type { Caller } from './caller.ts'
import { withDatabase } from './database.ts'
import { hostname, isWholeNumber, shortText, storableJson, storableText } from './values.ts'

export const NODE_TYPES = ['live-usb', 'disk', 'vps', 'mother', 'unknown'] as const

const REGISTRATION = {
  hostname,
  node_type: optional(
    rule<string>(`must be one of ${NODE_TYPES.join(', ')}`, (value) => NODE_TYPES.some((type) => type === value)),
  ),
  machine_id: optional(shortText(128)),
  heartbeat_seconds: optional(
    rule<number>('must be a whole number of seconds from 1 to 86400', (value) => isWholeNumber(value, 1, 86_400)),
  ),
}

const definition: ToolDefinition = {
  name: 'node_register',
  description:
    'Register a node in the hive, or refresh its row, and mark it online. Returns the hostname of its row, which may differ from the one given, and the capabilities derived from its hardware.',
  inputSchema: {
    type: 'object',
    required: ['hostname'],
    properties: {
      hostname: { type: 'string', description: "The node's hostname" },
      node_type: { type: 'string', enum: NODE_TYPES, default: 'unknown' },
      machine_id: { type: 'string', description: 'A stable id that tells machines with one hostname apart' },
      hw_profile: {
        type: 'object',
        description:
          'The output of the hardware probe, unchanged. Without a probe: {"ram_gb": 32, "gpus": [{"vendor": "nvidia", "vram_gb": 12}]}',
      },
      heartbeat_seconds: { type: 'integer', description: 'Only for a node that registers on a timer: its interval' },
    },
  },
  annotations: { idempotentHint: true, destructiveHint: false, openWorldHint: false },
}

export function registerTool(caller: Caller): Tool {
  return {
    definition,
    async call(args) {
      const node = checkRules(REGISTRATION, args)
      const values = [
        caller.key,
        caller.probe ?? false,
        node.hostname,
        node.node_type,
        storableText(node.machine_id ?? '').trim() || null,
        args.hw_profile == null ? null : storableJson(JSON.stringify(profileOf(args.hw_profile))),
        node.heartbeat_seconds,
      ]
      const query = { name: 'register', text: 'SELECT colibri_register($1, $2, $3, $4, $5, $6, $7) AS node', values }
      const { rows } = await withDatabase((client) => client.query(query), caller.probe ? 'ROLLBACK' : undefined)
      return jsonResult(rows[0].node)
    },
  }
}

/** Language models often send the object as a string of JSON. The limits hold for that too. */
function profileOf(given: unknown): Record<string, unknown> {
  let profile = given
  try {
    if (typeof given === 'string') {
      const refusal = new FrameSplitter('values').push(given).find((frame) => frame.refusal)?.refusal
      profile = parseFrame({ text: given.trim() || '{}', refusal })
    }
  } catch (error) {
    throw new RpcError(RPC.invalidParams, `hw_profile: ${messageOf(error)}`)
  }
  if (!isObject(profile)) throw new RpcError(RPC.invalidParams, 'hw_profile: must be an object')
  return profile
}
