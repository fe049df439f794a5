// Manages node keys, on mother: npx zx provision/keys.ts list

import chalk from 'chalk'
import { messageOf } from '../runtime/shared/errors.ts'
import { command, confirmer, printJson, runCommand, subcommand } from './cli/command.ts'
import { allowFromOption, expiresOption, jsonOption, yesOption } from './cli/options.ts'
import type { Column } from './cli/table.ts'
import { table } from './cli/table.ts'
import { UsageError } from './engine/obstacle.ts'
import { kitCommand } from './host/kit.ts'
import { withHostLock } from './host/lock.ts'
import type { LimitFlags, Limits } from './keys/limits.ts'
import { hasLimits, limitsText, parseLimits } from './keys/limits.ts'
import { makeSharedKey } from './keys/private-keys.ts'
import type { Key, KeyState } from './keys/state.ts'
import { ageText, findKey, isIssued, keyOfPair, lastUse } from './keys/state.ts'
import { type KeyStore, withKeyStore } from './keys/store.ts'

/** A result, for --json and for a person. */
interface Outcome {
  document: object
  text(): string
}

async function list(store: KeyStore): Promise<Outcome> {
  const keys = (await store.load()).keys.filter(isIssued)
  return { document: { keys: keys.map(documentOf) }, text: () => keyTable(keys) }
}

async function revoke(store: KeyStore, name: string): Promise<Outcome> {
  const key = requireKey(await store.load(), name)
  const holders = key.kind === 'shared' ? 'Every stick with this shared key' : 'Its stick'
  if (!key.revokedAt)
    await confirmer(program.opts())(`Revoke ${key.name} (${lastUse(key)})? ${holders} will need a new seed.`)
  if (!key.isRecorded) await withHostLock(() => store.sync())
  // This shuts the key out without waiting for a run that holds the lock.
  await store.markRevoked(key)
  await withHostLock(() => store.sync()).catch((error) => {
    throw new Error(
      `${key.name} is revoked and its calls are refused, but its line is still there: ${messageOf(error)}`,
    )
  })
  const state = key.revokedAt ? 'was revoked already' : 'is revoked, from its next call on'
  return {
    document: { name: key.name, fingerprint: key.fingerprint, changed: !key.revokedAt },
    text: () => `${key.name} (${key.fingerprint}) ${state}.`,
  }
}

async function rotate(store: KeyStore): Promise<Outcome> {
  const earlier = (await store.load()).keys.filter((key) => key.kind === 'shared' && isIssued(key))
  // Should this run die after making the key, the next one finds the file and authorizes it.
  const pair = makeSharedKey()
  const key = keyOfPair(await store.load(), pair) as Key
  // The range outlives the key, as a node's does.
  await store.issue({ ...key, fromPattern: earlier.at(-1)?.fromPattern })
  const { name, fingerprint } = key
  const previous = earlier.filter(({ status }) => status === 'live').map((old) => old.name)
  const lines = [
    `The new shared key is ${name} (${fingerprint}). Write it to a stick with: ${kitCommand('seed', '--shared')}`,
    ...previous.map((old) => `${old} works until you run: ${kitCommand('keys', 'revoke', old)}`),
  ]
  return { document: { name, fingerprint, previous }, text: () => lines.join('\n') }
}

async function limit(store: KeyStore, name: string, limits: Limits): Promise<Outcome> {
  const before = requireKey(await store.load(), name)
  if (before.revokedAt) throw new Error(`${name} is revoked, and stays so. Seed its stick again.`)
  await store.setLimits(before, limits)
  const key = requireKey(await store.load(), before.fingerprint)
  return { document: documentOf(key), text: () => `${key.name}: ${limitsText(key) || 'no limits'}` }
}

function requireKey(state: KeyState, name: string): Key {
  const key = findKey(state, name)
  if (key) return key
  throw new Error(`No key has the name or fingerprint ${JSON.stringify(name)}. See: ${kitCommand('keys', 'list')}`)
}

function documentOf(key: Key): object {
  return {
    name: key.name,
    kind: key.kind,
    status: key.status,
    fingerprint: key.fingerprint,
    created_at: key.createdAt,
    last_used_at: key.lastUsedAt,
    expires_at: key.expiresAt,
    revoked_at: key.revokedAt,
    from: key.fromPattern,
  }
}

const COLOURS = { live: 'reset', expired: 'yellow', disabled: 'yellow', revoked: 'dim' } as const

function keyTable(keys: Key[]): string {
  const paint = (text: string, row: number): string => chalk[COLOURS[keys[row]?.status ?? 'live']](text)
  const column = (title: string, cell: (key: Key) => string): Column => ({ title, cells: keys.map(cell), paint })
  const columns = [
    column('NAME', ({ name }) => name),
    column('KIND', ({ kind }) => kind),
    column('STATUS', ({ status }) => status),
    column('FINGERPRINT', ({ fingerprint }) => fingerprint),
    column('AGE', ({ createdAt }) => (createdAt ? ageText(createdAt) : '-')),
    column('LAST USE', ({ lastUsedAt }) => (lastUsedAt ? `${ageText(lastUsedAt)} ago` : 'never')),
    column('LIMITS', limitsText),
  ]
  // A fingerprint is of use only when it is whole.
  return table(columns, Infinity).join('\n')
}

async function show(work: (store: KeyStore) => Promise<Outcome>): Promise<void> {
  const { document, text } = await withKeyStore('Keys are managed on mother.', work)
  if (program.opts().json) printJson({ ok: true, ...document })
  else console.log(text())
}

const program = command('keys', 'Manage node keys, on mother. NAME may also be a fingerprint.', 'revoke kitchen')
  .addOption(jsonOption())
  .addOption(yesOption())

subcommand(program, 'list', 'show each key, with its age and last use', 'list --json').action(() => show(list))

subcommand(program, 'revoke <NAME>', 'shut a key out for good, from its next call on', 'revoke kitchen').action(
  (name: string) => show((store) => revoke(store, name)),
)

subcommand(program, 'rotate', 'make a new shared key; the old one works until it is revoked', 'rotate').action(() =>
  show((store) => withHostLock(() => rotate(store))),
)

subcommand(program, 'limit <NAME>', 'change when a key ends, or where it may call from', 'limit kitchen --expires 30d')
  .addOption(expiresOption())
  .addOption(allowFromOption())
  .action((name: string, flags: LimitFlags) => {
    const limits = parseLimits(flags)
    if (!hasLimits(limits)) throw new UsageError('limit needs --expires or --allow-from')
    return show((store) => withHostLock(() => limit(store, name, limits)))
  })

await runCommand(program)
