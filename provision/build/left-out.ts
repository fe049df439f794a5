import type { Plugin } from 'esbuild'

/** What the bridge's libraries load at start-up and never use there. Each call is a new process, and would pay for it. */
const STAND_INS: [RegExp, string][] = [
  // pg's password logins, which load all of node:crypto. The bridge logs in by peer.
  [/node_modules\/pg\/lib\/crypto\/(sasl|utils)\.js$/, 'module.exports = {}'],
  // Its own use of node:dns is for libpq alone.
  [/^dns$/, ''],
  // The SDK's JSON Schema compiler and converter. The host passes schemas and results on as they are.
  [/sdk\/dist\/esm\/validation\/ajv-provider\.js$/, 'export class AjvJsonSchemaValidator {}'],
  [/node_modules\/zod-to-json-schema\/dist\/esm\/index\.js$/, 'export const zodToJsonSchema = undefined'],
  // The SDK still takes schemas of zod 3, and we give it none.
  [/node_modules\/zod\/v3\/index\.js$/, 'export const object = undefined'],
]

export const leaveOutUnused: Plugin = {
  name: 'leave-out-unused',
  setup(build) {
    build.onResolve({ filter: /^dns$/ }, ({ path, importer }) =>
      importer.includes('/pg/') ? { path, namespace: 'left-out' } : undefined,
    )
    for (const [filter, contents] of STAND_INS) build.onLoad({ filter }, () => ({ contents }))
  },
}
