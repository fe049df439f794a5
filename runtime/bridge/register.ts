import * as z from 'zod'
import { FrameSplitter, parseFrame } from '../mcp/json-rpc.ts'
import { defineTool, jsonResult, objectOrJson, type Tool } from '../mcp/tool.ts'
import type { Caller } from './caller.ts'
import type { HiveDatabase } from './database.ts'
import { hostname, oneOf, shortText, storableJson, storableText, wholeNumber } from './values.ts'

export const NODE_TYPES = ['live-usb', 'disk', 'vps', 'mother', 'unknown'] as const

const NODE_REGISTER = {
  name: 'node_register',
  description:
    'Register a node in the hive, or refresh its row, and mark it online. Returns the hostname of its row, which may differ from the one given, and the capabilities derived from its hardware.',
  input: z.object({
    hostname: hostname.describe("The node's hostname"),
    node_type: oneOf(NODE_TYPES).nullish().meta({ default: 'unknown' }),
    machine_id: shortText(128).nullish().describe('A stable id that tells machines with one hostname apart'),
    hw_profile: objectOrJson(parseWithinLimits)
      .nullish()
      .describe(
        'The output of the hardware probe, unchanged. Without a probe: {"ram_gb": 32, "gpus": [{"vendor": "nvidia", "vram_gb": 12}]}',
      ),
    heartbeat_seconds: wholeNumber('must be a whole number of seconds from 1 to 86400', 1, 86_400)
      .nullish()
      .describe('Only for a node that registers on a timer: its interval'),
  }),
  annotations: { idempotentHint: true, destructiveHint: false, openWorldHint: false },
}

export function registerTool(database: HiveDatabase, caller: Caller): Tool {
  return defineTool(NODE_REGISTER, async (node) => {
    const values = [
      caller.key,
      caller.probe ?? false,
      node.hostname,
      node.node_type,
      storableText(node.machine_id ?? '').trim() || null,
      node.hw_profile ? storableJson(JSON.stringify(node.hw_profile)) : null,
      node.heartbeat_seconds,
    ]
    const query = { name: 'register', text: 'SELECT colibri_register($1, $2, $3, $4, $5, $6, $7) AS node', values }
    const { rows } = await database.use((client) => client.query(query), caller.probe ? 'ROLLBACK' : undefined)
    return jsonResult(rows[0].node)
  })
}

/** The limits of a message hold for JSON inside one of its strings too. */
function parseWithinLimits(text: string): unknown {
  const refusal = new FrameSplitter('values').push(Buffer.from(text)).find((frame) => frame.refusal)?.refusal
  return parseFrame({ text, refusal })
}
