// Changes the hive's nodes and history, on mother: npx zx provision/fleet.ts park kitchen

import type pg from 'pg'
import { enterPeriod, isMoment, isZone } from '../runtime/hive/period.ts'
import { MOMENT_RULE, ZONE_RULE } from '../runtime/hive/questions.ts'
import { ROSTER } from '../runtime/hive/roster.ts'
import { printable } from '../runtime/shared/text.ts'
import { command, confirmer, printJson, runCommand, subcommand } from './cli/command.ts'
import { jsonOption, yesOption } from './cli/options.ts'
import { Obstacle, UsageError } from './engine/obstacle.ts'
import { deleteInBatches, deleteReports, historyText, type Selection, survey } from './fleet/history.ts'
import { kitCommand } from './host/kit.ts'
import { withHostLock } from './host/lock.ts'
import { lockNames, renameRow } from './keys/names.ts'
import { findKey, type Key, type KeyState, lastUse, revised } from './keys/state.ts'
import { type KeyStore, withKeyStore } from './keys/store.ts'
import { checkNodeName, refuseOtherCase } from './seed/choose-key.ts'
import { accessRenaming } from './steps/shared/registry.ts'

/** A row of the roster. */
interface Node {
  /** Null until it has registered. */
  id: number | null
  hostname: string
  status: string
  key_name: string | null
  key_kind: Key['kind'] | null
  key_state: Key['status'] | null
  key_fingerprint: string | null
}

/** `notes` say what the operator might take for done, and is not. The other fields are for --json. */
interface Outcome {
  changed: boolean
  summary: string
  notes?: (string | false)[]
  [other: string]: unknown
}

async function rename(store: KeyStore, from: string, to: string): Promise<Outcome> {
  return withHostLock(async () => {
    const { node, state } = await requireNode(store, from)
    if (from === to) return { changed: false, summary: `${to} has that name already.` }
    const holder = findKey(state, to)
    // The shared key reaches no row whose name a node key ever had.
    if ((await findNode(store, to)) || (holder && node.key_kind !== 'node')) {
      throw new Error(`The name ${to} is taken, by a node or by a key. See: ${kitCommand('keys', 'list')}`)
    }
    refuseOtherCase(to, state, await store.nodeRows(), from)
    // Revoked keys too, because they are what keeps other callers from the row.
    const keys = state.keys.filter(({ kind, name }) => kind === 'node' && name === from)
    if (keys.length > 0) {
      const moveAccess = await accessRenaming(from, to)
      // An adopted table may refuse the name, and once the ledger has it there is no way back.
      await store.postgres.transaction((client) =>
        renameRow(client, from, to).then(() => client.query('ROLLBACK AND CHAIN')),
      )
      await store.sync(keys.map((key) => revised(key, { name: to })))
      await moveAccess?.()
    }
    await record(store, node, `renamed ${from} to ${to}`, async (client) => {
      if (keys.length > 0) return
      await lockNames(client)
      await renameRow(client, from, to)
      await client.query(
        'UPDATE hive_nodes SET former_hostnames = array_remove(former_hostnames, $2) || $1::text WHERE id = $3',
        [from, to, node.id],
      )
    })
    return { changed: true, summary: `${from} is now ${to}. Nothing needs to change on the node.`, name: to }
  })
}

async function park(store: KeyStore, name: string): Promise<Outcome> {
  return withHostLock(async () => {
    const { node } = await requireNode(store, name)
    if (node.status === 'retired') throw new Error(`${name} is retired, and so is out of routing and alerts already.`)
    if (!(await mark(store, node, 'parked'))) return { changed: false, summary: `${name} is parked already.` }
    return {
      changed: true,
      summary: `${name} is out of routing and alerts until: ${kitCommand('fleet', 'resume', name)}`,
    }
  })
}

async function resume(store: KeyStore, name: string): Promise<Outcome> {
  return withHostLock(async () => {
    const { node } = await requireNode(store, name)
    if (node.status === 'retired' && node.key_kind === 'node') {
      throw new Obstacle(`${name} is retired, and its key stays revoked`, {
        advice: 'A new seed brings it back, with its costs:',
        command: kitCommand('seed', '--node', name),
      })
    }
    if (!['parked', 'retired'].includes(node.status))
      return { changed: false, summary: `${name} is not parked. Its status is ${node.status}.` }
    await record(store, node, `resumed ${name}`, async (client) => {
      await client.query('DELETE FROM hive_marks WHERE name = $1', [name])
      // With release 0.1.0, operators wrote the word into the row.
      await client.query("UPDATE hive_nodes SET status = 'online' WHERE id = $1 AND status::text = $2", [
        node.id,
        node.status,
      ])
    })
    // A stick that never booted leaves the roster when its key is revoked.
    const status = (await findNode(store, name))?.status ?? node.key_state
    return { changed: true, summary: `${name} is resumed. Its status is ${status}.` }
  })
}

async function retire(store: KeyStore, name: string): Promise<Outcome> {
  const { node, state } = await withHostLock(() => requireNode(store, name))
  const key = hasOwnKey(node) ? findKey(state, name) : undefined
  if (key || node.status !== 'retired') {
    const effect = key ? `Its key (${lastUse(key)}) is revoked for good` : 'That revokes no key'
    await confirmer(program.opts())(`Retire ${name}? ${effect}. It is hidden, and its costs stay.`)
  }
  const changed = await whileUnchanged(store, name, node, async () => {
    if (key) await store.sync([{ ...key, revokedAt: new Date() }])
    return (await mark(store, node, 'retired')) || key !== undefined
  })
  return {
    changed,
    summary: changed
      ? `${name} is retired${key ? ', and its key is revoked' : ''}. Its costs stay.`
      : `${name} is retired already.`,
    notes: [
      mayHaveSharedKey(node) &&
        `The shared key is NOT revoked. With that, the node can still report costs, call tools and register under another name. To end that: ${kitCommand('keys', 'rotate')}, seed the other sticks again, then ${kitCommand('keys', 'revoke', node.key_name ?? 'NAME')}`,
    ],
    revoked: key?.fingerprint ?? null,
  }
}

async function forget(store: KeyStore, name: string): Promise<Outcome> {
  await withHostLock(() => store.sync())
  const node = await findNode(store, name)
  // Costs that came under a node's name, and are not linked to it, may be another machine's.
  const costs: Selection = (bind) =>
    node
      ? `node_id = ${bind(node.id)} OR node_id IS NULL AND key_name = ${bind(name)}`
      : `node_id IS NULL AND node_hostname = ${bind(name)}`
  const { history } = await survey(store.postgres, costs)
  if (!node && history.tasks === 0) throw noSuchNode(name)
  const what = `${node ? `${name} (${node.status}) with its` : `the unlinked costs of ${name}:`} ${historyText(history)}`
  const notes = [
    hasOwnKey(node) &&
      `Its key is NOT revoked, so it stays listed. To end that: ${kitCommand('fleet', 'retire', name)}`,
    mayHaveSharedKey(node) &&
      'The shared key is NOT revoked. With that it can register again, as a new node that is neither parked nor retired.',
  ].filter(Boolean)
  await confirmer(program.opts())([`Delete ${what}? That cannot be undone.`, ...notes].join(' '))
  await whileUnchanged(store, name, node, async () => {
    await deleteInBatches(store.postgres, costs)
    await record(store, node, `forgot ${what}`, async (client) => {
      await deleteReports(client, costs)
      await client.query('DELETE FROM hive_nodes WHERE id = $1', [node?.id])
      // A key that can still call stays parked.
      if (!hasOwnKey(node)) await client.query('DELETE FROM hive_marks WHERE name = $1', [name])
    })
  })
  return { changed: true, summary: `Deleted ${what}.`, notes, deleted: history }
}

async function prune(store: KeyStore, { before, zone }: { before: string; zone?: string }): Promise<Outcome> {
  const { since: end } = await store.postgres.transaction((client) => enterPeriod(client, { since: before, zone }))
  const { history, shown } = await survey(store.postgres, (bind) => `finished_at < ${bind(end)}::timestamptz`)
  const result = { before: end, deleted: history }
  if (history.tasks === 0) return { changed: false, summary: `No task finished before ${end}.`, ...result }
  const what = `all that finished before ${end}: ${historyText(history)}`
  await confirmer(program.opts())(`Delete ${what}? That cannot be undone.`)
  // Noted first, because a run that is stopped has deleted a part.
  await record(store, undefined, `pruned ${what}`)
  await deleteInBatches(store.postgres, shown)
  return { changed: true, summary: `Deleted ${what}.`, ...result }
}

const hasOwnKey = (node: Node | undefined): boolean => node?.key_kind === 'node' && node.key_state !== 'revoked'

/** Also one whose key is not known, such as a row that was adopted and has not registered since. */
const mayHaveSharedKey = (node: Node | undefined): boolean =>
  node !== undefined && node.key_kind !== 'node' && node.key_state !== 'revoked'

const noSuchNode = (name: string): Error =>
  new Error(`No node is named ${printable(name)}. See: ${kitCommand('hive', 'nodes')}`)

async function findNode({ postgres }: KeyStore, name: string): Promise<Node | undefined> {
  const columns = 'id, hostname, status, key_name, key_kind, key_state, key_fingerprint'
  return (await postgres.rows<Node>(`SELECT ${columns} FROM (${ROSTER}) AS nodes WHERE hostname = $1`, [name]))[0]
}

/** Under the host's lock. The keys are put right first: in a database that was restored, the name may be another node's. */
async function requireNode(store: KeyStore, name: string): Promise<{ node: Node; state: KeyState }> {
  const state = await store.sync()
  const node = await findNode(store, name)
  if (!node) throw noSuchNode(name)
  return { node, state }
}

/** People answer slowly, so they are asked without the lock. Meanwhile the name may have gone to another stick. */
function whileUnchanged<Result>(
  store: KeyStore,
  name: string,
  asked: Node | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  return withHostLock(async () => {
    const node = await findNode(store, name)
    if (node?.id !== asked?.id || node?.key_fingerprint !== asked?.key_fingerprint)
      throw new Error(`${name} has changed meanwhile, so nothing was done. Run this again.`)
    return work()
  })
}

/** Gives whether the mark is new. */
async function mark(store: KeyStore, node: Node, word: 'parked' | 'retired'): Promise<boolean> {
  const values = [node.hostname, word]
  const stored = await store.postgres.rows('SELECT FROM hive_marks WHERE name = $1 AND mark = $2', values)
  if (node.status === word && stored.length > 0) return false
  await record(store, node, `${word} ${node.hostname}`, (client) =>
    client.query(
      'INSERT INTO hive_marks VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET mark = $2, marked_at = now()',
      values,
    ),
  )
  return true
}

/** Makes a change and its entry in the audit trail, both or neither. */
function record(
  store: KeyStore,
  node: Node | undefined,
  what: string,
  change?: (client: pg.Client) => Promise<unknown>,
): Promise<void> {
  return store.postgres.transaction(async (client) => {
    await change?.(client)
    await client.query("SELECT colibri_note($1, 'fleet', $2)", [node?.key_fingerprint, what])
  })
}

async function show(work: (store: KeyStore) => Promise<Outcome>): Promise<void> {
  const outcome = await withKeyStore('The fleet is managed on mother.', async (store) => {
    await store.requirePrimary()
    return work(store)
  })
  const notes = outcome.notes?.filter(Boolean) ?? []
  if (program.opts().json) printJson({ ok: true, ...outcome, notes })
  else for (const line of [outcome.summary, ...notes]) console.log(printable(String(line)))
}

const program = command('fleet', "Change the hive's nodes and history, on mother.", 'park kitchen')
  .addOption(jsonOption())
  .addOption(yesOption())

subcommand(
  program,
  'rename <OLD> <NEW>',
  'give a node another name; it keeps its key, row and costs',
  'rename node-3fa2c1 kitchen',
).action((from: string, to: string) => {
  checkNodeName(to, 'NEW')
  return show((store) => rename(store, from, to))
})

function nodeCommand(verb: string, job: string, action: (store: KeyStore, name: string) => Promise<Outcome>): void {
  subcommand(program, `${verb} <NAME>`, job, `${verb} kitchen`).action((name: string) =>
    show((store) => action(store, name)),
  )
}

nodeCommand('park', 'take a node out of routing and alerts, whatever it sends', park)
nodeCommand('resume', 'put a parked node back', resume)
nodeCommand('retire', "revoke a node's own key and hide the node; its costs stay", retire)
nodeCommand('forget', "delete a node's row and costs; this revokes no key", forget)

subcommand(program, 'prune', 'delete old tasks', 'prune --before 52w')
  .requiredOption('--before <WHEN>', 'a day (2027-01-31), which stays, a time with its zone, or an age (12h, 30d, 4w)')
  .option('--zone <ZONE>', 'the time zone of that day, such as Europe/Berlin (default: UTC)')
  .action((flags: { before: string; zone?: string }) => {
    if (!isMoment(flags.before)) throw new UsageError(`--before ${MOMENT_RULE}`)
    if (flags.zone && !isZone(flags.zone)) throw new UsageError(`--zone ${ZONE_RULE}`)
    return show((store) => prune(store, flags))
  })

await runCommand(program)
