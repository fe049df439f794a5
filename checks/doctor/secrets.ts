// The doctor's output goes into bug reports.
import { fingerprintOf } from '../../provision/formats/public-key.ts'
import { isObject } from '../../runtime/mcp/json-rpc.ts'
import { readRegistry } from '../../runtime/mcp/registry.ts'
import { REGISTRY } from '../../runtime/shared/names.ts'

const KEY = /AAAA[A-Za-z0-9+/]{40,}=*/g
/** Shorter values are switches such as 1 or true, and hiding those would garble every message. */
const SHORTEST_SECRET = 5
const LONGEST_QUOTE = 300

/** The lines of a diff. A key shows as its fingerprint, and a removed line, which may be anybody's, as no more than that. */
export function withoutSecrets(diff: string): string[] {
  return diff
    .split('\n')
    .filter((line) => line && !line.startsWith('\\'))
    .map((line) => {
      if (!line.startsWith('-')) return line.trimEnd().replace(KEY, (base64) => fingerprintOf({ base64 }))
      const base64 = line.match(KEY)?.[0]
      return base64 ? `-(a line with the key ${fingerprintOf({ base64 })})` : '-(a line)'
    })
}

/** The end of what another program said, less the keys and the registry's values that it may have repeated. */
export function quoted(said: string): string[] {
  const hidden = registrySecrets().reduce((text, secret) => text.replaceAll(secret, '***'), said.replace(KEY, '***'))
  return hidden
    .split(/\r?\n/)
    .filter((line) => line.trim())
    .slice(-4)
    .map((line) => line.slice(0, LONGEST_QUOTE))
}

function registrySecrets(): string[] {
  try {
    const values = Object.values(readRegistry(REGISTRY).servers)
      .filter(isObject)
      .flatMap(({ command, env, args }) => [
        ...Object.values(env ?? {}),
        // Tokens are passed as arguments too. Those of ssh are what the doctor is there to talk about.
        ...(Array.isArray(args) && !/(^|\/)ssh$/.test(String(command))
          ? args.flatMap((arg) => [arg, ...String(arg).split('=').slice(1)])
          : []),
      ])
    return values
      .flatMap((value) => String(value).split(/\r?\n/))
      .filter(({ length }) => length >= SHORTEST_SECRET)
      .sort((a, b) => b.length - a.length)
  } catch {
    return []
  }
}
