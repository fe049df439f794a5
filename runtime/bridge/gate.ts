// Which tools a key reaches, by "access" in the registry. What that does not name is open to all, but for the hive's views.
import { type Access, readRegistry } from '../mcp/registry.ts'
import type { Tool } from '../mcp/tool.ts'
import type { Admission, Gate } from '../mcp/toolbox.ts'
import { RPC, RpcError } from '../shared/errors.ts'
import { REGISTRY } from '../shared/names.ts'
import { CALLER_NAME_VARIABLE, type Caller } from './caller.ts'
import type { HiveDatabase } from './database.ts'

const NAME_OF_KEY = 'SELECT name, colibri_admit($1, $2) FROM hive_keys WHERE fingerprint = $1'

const isView = (subject: string): boolean => subject.startsWith('hive_')

/** The rules under which a key reaches only what it does under both of these. */
export function allowedByBoth(first: Access, second: Access): Access {
  const both = { ...first, ...second }
  for (const [subject, names] of Object.entries(both)) {
    const allows = (rules: Access, name: string): boolean =>
      Object.hasOwn(rules, subject) ? rules[subject]?.includes(name) === true : !isView(subject)
    both[subject] = names.filter((name) => allows(first, name) && allows(second, name))
  }
  return both
}

export function gateFor(database: HiveDatabase, caller: Caller, views: () => Promise<Tool[]>): Gate {
  const nameOfKey = async (isUse: boolean): Promise<string | undefined> =>
    caller.key && (await database.use((client) => client.query(NAME_OF_KEY, [caller.key, isUse]))).rows[0]?.name

  async function admission(name: string | undefined, access: Access): Promise<Admission> {
    const isNamedFor = (subject: string): boolean =>
      name !== undefined && Object.hasOwn(access, subject) && access[subject]?.includes(name) === true
    const hasViews = Object.keys(access).some((subject) => isView(subject) && isNamedFor(subject))
    return {
      mayUse: (subject) => !Object.hasOwn(access, subject) || isNamedFor(subject),
      tools: hasViews ? (await views()).filter(({ definition }) => isNamedFor(definition.name)) : [],
      env: name ? { [CALLER_NAME_VARIABLE]: name } : undefined,
    }
  }

  return {
    async admit(tool) {
      if (tool === undefined) {
        // An operator needs the list most when the database or the registry is broken.
        const name = await nameOfKey(false).catch((error) =>
          error.code === RPC.keyRefused ? Promise.reject(error) : undefined,
        )
        return admission(name, await readAccess().catch(() => ({})))
      }
      if (caller.probe)
        throw new RpcError(RPC.invalidParams, 'the test key calls no hosted tool, because that cannot be rolled back')
      const admitted = await admission(await nameOfKey(true), await readAccess())
      return admitted.mayUse(tool)
        ? admitted
        : database.refuse(new RpcError(RPC.invalidParams, `rejected: this key may not call ${tool}`))
    },
    refuse: (error) => database.refuse(error),
    beforeCall: (tool) => database.note('tool', tool),
  }
}

const readAccess = async (): Promise<Access> => readRegistry(REGISTRY).access ?? {}
