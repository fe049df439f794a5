// Manages node keys, on mother: npx zx provision/keys.ts list

import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import chalk from 'chalk'
import { messageOf } from '../runtime/shared/errors.ts'
import { decodeText, printable } from '../runtime/shared/text.ts'
import { command, confirmer, printJson, runCommand, subcommand } from './cli/command.ts'
import { addressOption, allowFromOption, expiresOption, jsonOption, yesOption } from './cli/options.ts'
import { keyConfirmer, replaceOption, revocationText } from './cli/seed-run.ts'
import type { Column } from './cli/table.ts'
import { table } from './cli/table.ts'
import { UsageError } from './engine/obstacle.ts'
import { kitCommand } from './host/kit.ts'
import { withHostLock } from './host/lock.ts'
import type { LimitFlags, Limits } from './keys/limits.ts'
import { hasLimits, inheritedLimits, limitsText, parseLimits } from './keys/limits.ts'
import { keepSharedKey, newSharedKey } from './keys/private-keys.ts'
import { readPublicKey } from './keys/public-half.ts'
import type { Key, KeyState } from './keys/state.ts'
import { ageText, currentSharedKey, findKey, keyOfPair, lastUse, recordOf, revised } from './keys/state.ts'
import { type KeyStore, withKeyStore } from './keys/store.ts'
import { checkNodeName } from './seed/choose-key.ts'
import { causeOf } from './seed/media/store.ts'
import { addOwnKey } from './seed/own-key.ts'
import type { Stick } from './seed/told.ts'
import { readSticks } from './seed/told.ts'

/** A result, for --json and for a person. */
interface Outcome {
  document: object
  text(): string
}

async function list(store: KeyStore): Promise<Outcome> {
  const { keys } = await store.load()
  return { document: { keys: keys.map(documentOf) }, text: () => keyTable(keys) }
}

interface AddFlags extends LimitFlags {
  publicKey: string
  address?: string
  replace?: boolean
}

async function add(name: string, { publicKey: file, replace, ...flags }: AddFlags): Promise<void> {
  checkNodeName(name, 'NAME')
  parseLimits(flags)
  if (file === '-' && process.stdin.isTTY) throw new UsageError('--public-key - reads a pipe, and there is none')
  // No key is longer, and a wrong file may be a disk.
  const bytes = await buffer(file === '-' ? process.stdin : createReadStream(file, { end: 2 ** 16 })).catch((error) => {
    throw new Error(`Can't read the file of --public-key: ${causeOf(error)}`)
  })
  const key = readPublicKey(decodeText(bytes), file === '-' ? 'The input' : file)
  await show(async (store) => {
    const confirm = keyConfirmer({ ...program.opts(), replace })
    const { action, changes, revokes, added } = await addOwnKey(store, key, { ...flags, node: name }, confirm)
    const state = action === 'issue' ? 'is added' : 'was there already'
    const head = `${name} (${added.fingerprint}) ${state}, with ${limitsText(added) || 'no limits'}.`
    return {
      document: { ...documentOf(added), changed: changes.length > 0, revoked: revokes },
      text: () => [head, ...(revokes ? [revocationText(revokes)] : [])].join('\n'),
    }
  })
}

async function revoke(name: string): Promise<void> {
  let standing = `${name} is NOT revoked, and is still live if it was before`
  await show(async (store) => {
    const key = requireKey(await store.load(), name)
    if (!key.revokedAt) {
      standing = `${key.name} is NOT revoked, and is still ${key.status}`
      const holders = key.kind === 'shared' ? 'Every stick with this shared key' : 'Its stick'
      await confirmer(program.opts())(`Revoke ${key.name} (${lastUse(key)})? ${holders} will need a new seed.`)
    }
    if (!key.row) await withHostLock(() => store.sync())
    // This shuts the key out without waiting for a run that holds the lock.
    await store.markRevoked(key)
    standing = `${key.name} is revoked and its calls are refused, but its line may still be there`
    await withHostLock(() => store.sync())
    const state = key.revokedAt ? 'was revoked already' : 'is revoked. Its open sessions end within a minute'
    return {
      document: { name: key.name, fingerprint: key.fingerprint, changed: !key.revokedAt },
      text: () => `${key.name} (${key.fingerprint}) ${state}.`,
    }
  }).catch((error) => {
    throw error instanceof UnknownKey ? error : Object.assign(error, { message: `${standing}: ${messageOf(error)}` })
  })
}

async function rotate(store: KeyStore): Promise<Outcome> {
  const before = await store.loadAll()
  const earlier = before.keys.filter(({ kind }) => kind === 'shared')
  // The range and the quota outlive the key, as a node's do.
  const limits = inheritedLimits(currentSharedKey(before))
  const pair = newSharedKey()
  // Recorded first. Should this run die halfway, nobody has the new key, and seeds still get the old one.
  const record = recordOf({ name: pair.publicKey.comment, kind: 'shared', publicKey: pair.publicKey, ...limits })
  const after = await store.sync([record], before)
  keepSharedKey(pair)
  const { name, fingerprint } = keyOfPair(after, pair) as Key
  const previous = earlier.filter(({ status }) => status === 'live').map((old) => old.name)
  const lines = [
    `The new shared key is ${name} (${fingerprint}). Write it to a stick with: ${kitCommand('seed', '--shared')}`,
    ...previous.map((old) => `${old} works until you run: ${kitCommand('keys', 'revoke', old)}`),
  ]
  return { document: { name, fingerprint, previous }, text: () => lines.join('\n') }
}

async function limit(store: KeyStore, name: string, limits: Limits): Promise<Outcome> {
  const state = await store.loadAll()
  const before = requireKey(state, name)
  if (before.revokedAt) throw new Error(`${name} is revoked, and stays so. Seed its stick again.`)
  if (before.disabled)
    throw new Error(`${name} is commented out in authorized_keys. Take the comment off its line first.`)
  const key = requireKey(await store.sync([revised(before, limits)], state), before.fingerprint)
  return { document: documentOf(key), text: () => `${key.name}: ${limitsText(key) || 'no limits'}` }
}

async function hostKeys(store: KeyStore): Promise<Outcome> {
  const { offered, sticks } = await readSticks(store.postgres)
  const document = {
    host_keys: offered.map(({ offeredAt, ...key }) => ({ ...key, offered_at: offeredAt })),
    sticks: sticks.map(({ name, address, lastCall, pins, source, lacks, canConnect }) => ({
      name,
      address,
      last_call: lastCall,
      pins,
      source,
      lacks,
      can_connect: canConnect,
    })),
  }
  const since = (time: Date | null): string =>
    time ? `for ${ageText(time)}` : `since a time that ${kitCommand('mother')} has not noted yet`
  const column = (title: string, cell: (stick: Stick) => string): Column => ({ title, cells: sticks.map(cell) })
  const numbersOf = ({ lacks }: Stick): string =>
    offered.flatMap(({ fingerprint }, index) => (lacks.includes(fingerprint) ? index + 1 : [])).join(' ')
  const columns = [
    column('STICK', ({ name }) => name),
    column('ADDRESS', ({ address }) => address ?? '?'),
    column('LAST CALL', ({ lastCall }) => (lastCall ? `${ageText(lastCall)} ago` : 'never')),
    column('LACKS', (stick) => numbersOf(stick) || 'none'),
    column(
      'KNOWN FROM',
      ({ source }) => ({ reported: 'its own report', seed: 'its seed', presumed: 'the time of its call' })[source],
    ),
    column('CAN CONNECT', ({ canConnect }) => (canConnect ? 'yes' : 'NO')),
  ]
  const heads = offered.map(
    ({ fingerprint, type, offeredAt }, index) => `${index + 1}  ${fingerprint} ${type}, offered ${since(offeredAt)}`,
  )
  return { document, text: () => [...heads, '', ...table(columns, Infinity)].join('\n') }
}

class UnknownKey extends Error {}

function requireKey(state: KeyState, name: string): Key {
  const key = findKey(state, name)
  if (key) return key
  throw new UnknownKey(`No key has the name or fingerprint ${JSON.stringify(name)}. See: ${kitCommand('keys', 'list')}`)
}

function documentOf(key: Key): object {
  return {
    name: key.name,
    kind: key.kind,
    status: key.status,
    fingerprint: key.fingerprint,
    created_at: key.createdAt,
    last_used_at: key.lastUsedAt,
    last_address: key.lastAddress,
    expires_at: key.expiresAt,
    revoked_at: key.revokedAt,
    from: key.fromPattern,
    daily_rows: key.dailyRows ?? null,
    daily_bytes: key.dailyBytes ?? null,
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
    column('LAST ADDRESS', ({ lastAddress }) => printable(lastAddress ?? '-')),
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

subcommand(program, 'add <NAME>', 'authorize a key that a server made itself', 'add web-1 --public-key web-1.pub')
  .requiredOption('--public-key <FILE>', "the key's public half, or - for stdin")
  .addOption(expiresOption())
  .addOption(allowFromOption())
  .addOption(addressOption())
  .addOption(replaceOption())
  .action(add)

subcommand(program, 'revoke <NAME>', 'shut a key out for good, from its next call on', 'revoke kitchen').action(revoke)

subcommand(program, 'rotate', 'make a new shared key; the old one works until it is revoked', 'rotate').action(() =>
  show((store) => withHostLock(() => rotate(store))),
)

subcommand(
  program,
  'limit <NAME>',
  "change a key's end, its addresses or its daily quota",
  'limit kitchen --expires 30d',
)
  .addOption(expiresOption())
  .addOption(allowFromOption())
  .option('--daily-rows <N>', 'how many cost reports and new nodes it may store in a day, or default')
  .option('--daily-mib <N>', 'how many MiB it may store in a day, or default')
  .action((name: string, flags: LimitFlags) => {
    const limits = parseLimits(flags)
    if (!hasLimits(limits)) throw new UsageError('limit needs --expires, --allow-from, --daily-rows or --daily-mib')
    return show((store) => withHostLock(() => limit(store, name, limits)))
  })

subcommand(program, 'host-keys', "show mother's host keys, and which sticks have them", 'host-keys').action(() =>
  show(hostKeys),
)

await runCommand(program)
