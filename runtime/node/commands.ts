// What `colibri-mcp` does beside serving MCP. Each command returns whether it succeeded.

import { statSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import type { HiveDatabase } from '../bridge/database.ts'
import { messageOf } from '../shared/errors.ts'
import { isInMemory } from '../shared/mounts.ts'
import { ACCOUNT, KNOWN_HOSTS } from '../shared/names.ts'
import { isMother } from '../shared/system.ts'
import { printable } from '../shared/text.ts'
import type { RetryLimits } from './failure.ts'
import { CallFailure } from './failure.ts'
import { type Mother, type Registered, reachMother } from './mother.ts'
import { lastingPins } from './pins.ts'
import { machineId } from './probe/machine-id.ts'
import type { NodeDescription } from './probe/node.ts'
import { describeNode, nodeHostname } from './probe/node.ts'
import { type Delivery, deliver, takeInReports } from './reports.ts'
import { spools } from './spool.ts'
import { motherAddress, requireKey } from './ssh.ts'

export interface Settings {
  /** Used only where this host is a mother. */
  database: HiveDatabase
  /** Seconds to go on trying, in place of the command's own limits. */
  wait?: number
  /** Start after a pause of this machine's own. */
  spread?: boolean
}

const BY_HAND = { down: 8, busy: 180 }
/** At boot the network may be minutes away. */
const UNATTENDED = { down: 240, busy: 240 }
/** The report is safe on disk, and an agent is waiting. */
const WITH_SPOOL = { down: 1, busy: 5 }
const SPREAD_SECONDS = 30

const print = (value: object): void => console.log(JSON.stringify(value))
const warn = (text: string): void => console.error(`colibri-mcp: ${printable(text)}`)

function motherFor({ database, wait }: Settings, usual: RetryLimits, options: { lasting: boolean }): Mother {
  const told = new Set<string>()
  const onRetry = ({ kind, message }: CallFailure): void => {
    if (usual !== WITH_SPOOL && !told.has(kind)) warn(`trying again, because ${message}`)
    told.add(kind)
  }
  return reachMother(database, { ...(wait === undefined ? usual : { down: wait, busy: wait }), onRetry }, options)
}

async function describe(): Promise<NodeDescription> {
  const [node, pins, address] = await Promise.all([
    describeNode(),
    ...(isMother() ? [] : [lastingPins(), motherAddress()]),
  ])
  Object.assign(node.hw_profile.colibri, { mother_host_keys: pins, mother_address: address })
  return node
}

async function registerWith(mother: Mother): Promise<Registered> {
  if (!isMother()) requireKey()
  const pinsVersion = (): number | undefined =>
    isMother() ? 0 : statSync(KNOWN_HOSTS, { throwIfNoEntry: false })?.mtimeMs
  const before = pinsVersion()
  const registered = await send(mother, await describe())
  // ssh has learned of another host key on the way, and mother is waiting to hear that.
  return pinsVersion() === before ? registered : send(mother, await describe())
}

function send(mother: Mother, node: NodeDescription): Promise<Registered> {
  return mother.register(node).catch((error) => {
    const { colibri, ...others } = node.hw_profile
    if (!(error instanceof CallFailure && error.kind === 'invalid') || Object.keys(others).length === 0) throw error
    const faults = [...(colibri.faults ?? []), `clawdie-system-probe's output was left out: ${error.message}`]
    return mother.register({ ...node, hw_profile: { colibri: { ...colibri, faults } } })
  })
}

async function flushTo(mother: Mother): Promise<Delivery> {
  const all: Delivery = { delivered: 0, refused: [] }
  for (const spool of spools()) {
    const { delivered, refused, failure } = await deliver(spool, mother)
    for (const { path, reason } of refused) warn(`a report is set aside in ${path}: ${reason}`)
    if (failure) warn(`reports wait in ${spool.waitingFolder}, because ${failure}`)
    Object.assign(all, {
      delivered: all.delivered + delivered,
      refused: [...all.refused, ...refused],
      failure: all.failure ?? failure,
    })
  }
  return all
}

async function register(settings: Settings): Promise<boolean> {
  const mother = motherFor(settings, BY_HAND, { lasting: false })
  print(await registerWith(mother))
  await flushTo(mother)
  return true
}

async function heartbeat(settings: Settings): Promise<boolean> {
  // cron starts a whole hive in the same second.
  if (settings.spread) await sleep(Number.parseInt((await machineId()).slice(0, 8), 16) % (SPREAD_SECONDS * 1000))
  const mother = motherFor(settings, UNATTENDED, { lasting: false })
  let registered = true
  try {
    await registerWith(mother)
  } catch (error) {
    warn(messageOf(error))
    // A stick without a seed is a working computer, not a failed service.
    if (error instanceof CallFailure && error.kind === 'no key') return true
    if (error instanceof CallFailure && ['busy', 'down', 'refused'].includes(error.kind)) return false
    registered = false
  }
  return !(await flushTo(mother)).failure && registered
}

/** Succeeds once the reports are safe, here or on mother. A caller who took a failure for a loss would send them twice. */
async function reportCost(settings: Settings): Promise<boolean> {
  const reports = await takeInReports(process.stdin, { node_hostname: nodeHostname(), machine_id: await machineId() })
  const [spool] = spools()
  // With their ids, they count once however often they are sent.
  const unsafe = (why: string): Error => {
    console.log(reports.join('\n'))
    return new Error(`the reports are not safe: ${why}. Send those on stdout again.`)
  }
  let earlier: (number | undefined)[]
  let file: string
  try {
    earlier = reports.map((report) => spool.setAsideAt(report))
    file = spool.add(reports)
  } catch (error) {
    const unspooled = `the spool, which is for ${ACCOUNT} and root, cannot be written (${messageOf(error)})`
    await motherFor(settings, BY_HAND, { lasting: false })
      .report(reports)
      .catch((failure) =>
        Promise.reject(unsafe(`they may not have arrived, because ${unspooled}, and ${messageOf(failure)}`)),
      )
    warn(unspooled)
    print({ delivered: reports.length, waiting: 0, refused: 0 })
    return true
  }
  await flushTo(motherFor(settings, WITH_SPOOL, { lasting: true }))
  // Another sender may have dealt with them, so the disk knows best.
  const refused = reports.filter((report, index) => spool.setAsideAt(report) !== earlier[index]).length
  const waiting = spool.read(file).length > 0 ? reports.length - refused : 0
  if (waiting > 0 && isInMemory(spool.waitingFolder))
    throw unsafe('they wait in memory alone, and a reboot would lose them')
  print({ delivered: reports.length - refused - waiting, waiting, refused })
  return refused === 0
}

async function flush(settings: Settings): Promise<boolean> {
  const { delivered, refused, failure } = await flushTo(motherFor(settings, BY_HAND, { lasting: true }))
  print({ delivered, waiting: spools().reduce((sum, spool) => sum + spool.count(), 0), refused: refused.length })
  return !failure && refused.length === 0
}

async function probe(): Promise<boolean> {
  console.log(JSON.stringify(await describe(), null, 2))
  return true
}

const NODE_COMMANDS = { register, heartbeat, 'report-cost': reportCost, flush, probe }

export type NodeCommand = keyof typeof NODE_COMMANDS

export function runNodeCommand(name: NodeCommand, settings: Settings): Promise<boolean> {
  return NODE_COMMANDS[name](settings).catch((error) => {
    console.error(`error: ${printable(messageOf(error))}`)
    return false
  })
}
