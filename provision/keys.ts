import { confirm } from './cli/ask.ts'
import { EXIT, JSON_FLAG, printJson, runCommand, UsageError, YES_FLAG } from './cli/command.ts'
import { kitCommand } from './host/kit.ts'
import { withHostLock } from './host/lock.ts'
import { hasLimits, LIMIT_FLAGS, type Limits, parseLimits } from './keys/limits.ts'
import { keyTable, lastUse, limitsText, listed } from './keys/listing.ts'
import { requireKey, revokeKey, rotateSharedKey, setLimits } from './keys/manage.ts'
import { onMother, syncAuthorizedKeys } from './keys/on-mother.ts'
import { findKey, listKeys } from './keys/store.ts'
import type { Postgres } from './postgres/admin.ts'

interface Request {
  name: string
  yes: boolean
  limits: Limits
}

interface Outcome {
  document: object
  text(): string
}

async function list(postgres: Postgres): Promise<Outcome> {
  const keys = listed(await listKeys(postgres))
  return { document: { keys }, text: () => keyTable(keys) }
}

async function revoke(postgres: Postgres, { name, yes }: Request): Promise<Outcome> {
  const key = await requireKey(postgres, name)
  const holders = key.kind === 'shared' ? 'Every stick with this shared key' : 'Its stick'
  if (!key.revokedAt) await confirm(`Revoke ${key.name} (${lastUse(key)})? ${holders} will need a new seed.`, yes)
  await revokeKey(postgres, key)
  const state = key.revokedAt ? 'was revoked already' : 'is revoked, from its next call on'
  return {
    document: { name: key.name, fingerprint: key.fingerprint, changed: !key.revokedAt },
    text: () => `${key.name} (${key.fingerprint}) ${state}.`,
  }
}

async function rotate(postgres: Postgres): Promise<Outcome> {
  const { name, fingerprint } = await rotateSharedKey(postgres)
  const shared = listed(await listKeys(postgres)).filter(({ kind, status }) => kind === 'shared' && status === 'live')
  const previous = shared.map((key) => key.name).filter((other) => other !== name)
  const lines = [
    `The new shared key is ${name} (${fingerprint}). Write it to a stick with: ${kitCommand('seed', '--shared')}`,
    ...previous.map((old) => `${old} works until you run: ${kitCommand('keys', 'revoke', old)}`),
  ]
  return { document: { name, fingerprint, previous }, text: () => lines.join('\n') }
}

async function limit(postgres: Postgres, { name, limits }: Request): Promise<Outcome> {
  const { fingerprint } = await requireKey(postgres, name)
  await withHostLock(async () => {
    const key = await findKey(postgres, fingerprint)
    if (!key || key.revokedAt) throw new Error(`${name} is revoked, and stays so. Seed its stick again.`)
    await setLimits(postgres, key, limits)
    await syncAuthorizedKeys(postgres)
  })
  const key = listed(await listKeys(postgres)).find((each) => each.fingerprint === fingerprint)
  return { document: { ...key }, text: () => `${key?.name}: ${(key && limitsText(key)) || 'no limits'}` }
}

const ACTIONS = new Map(Object.entries({ list, revoke, rotate, limit }))

await runCommand({
  name: 'keys',
  summary: [
    'Manage node keys, on mother. NAME may also be a fingerprint.',
    '',
    '  list         show each key, with its age and last use',
    '  revoke NAME  shut a key out for good, from its next call on',
    '  rotate       make a new shared key; the old one works until it is revoked',
    '  limit NAME   change when a key ends, or where it may call from',
  ].join('\n'),
  operands: 'ACTION',
  flags: { ...LIMIT_FLAGS, json: JSON_FLAG, yes: YES_FLAG },
  async run(flags, [verb = '', ...names]) {
    const action = ACTIONS.get(verb)
    if (!action) throw new UsageError('the action is one of list, revoke NAME, rotate and limit NAME')
    const wantsName = action === revoke || action === limit
    if (names.length !== Number(wantsName)) throw new UsageError(`${verb} takes ${wantsName ? 'one' : 'no'} NAME`)
    const limits = parseLimits(flags)
    if (action === limit && !hasLimits(limits)) throw new UsageError('limit needs --expires or --allow-from')
    if (action !== limit && hasLimits(limits)) throw new UsageError('--expires and --allow-from go with limit')

    const request = { name: names[0] ?? '', yes: flags.yes, limits }
    const { document, text } = await onMother('Keys are managed on mother.', (postgres) => action(postgres, request))
    if (flags.json) printJson({ ok: true, ...document })
    else console.log(text())
    return EXIT.ok
  },
})
