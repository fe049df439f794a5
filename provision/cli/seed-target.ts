// From the command line, or a question, to the medium that gets the seed.

import { existsSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { UsageError } from '../engine/obstacle.ts'
import { type Medium, openDevice, openFolder, openImage } from '../seed/media/medium.ts'
import { removableDevices } from '../seed/media/open.ts'
import { ask, hasTerminal } from './command.ts'

export interface TargetFlags {
  to: string[]
  image: string[]
  device: string[]
  node: string[]
  from?: string
  format?: boolean
  partition?: string
}

const KINDS = ['to', 'image', 'device'] as const
const TARGETS = '--to DIR, --image FILE or --device DEV'

interface Target {
  kind: (typeof KINDS)[number]
  path: string
}

export const targetsOf = (flags: TargetFlags): Target[] =>
  KINDS.flatMap((kind) => flags[kind].map((path) => ({ kind, path })))

export function checkTargetFlags(flags: TargetFlags): void {
  const { to, image, node, from, format, partition } = flags
  const targets = targetsOf(flags)
  if (new Set(targets.map(({ kind }) => kind)).size > 1) throw new UsageError(`give only one of ${TARGETS}`)
  if (targets.length === 0 && !hasTerminal())
    throw new UsageError(`there is no terminal to offer devices on: give ${TARGETS}`)
  const canSwap = targets.length <= 1 && image.length === 0 && hasTerminal()
  if (targets.length !== Math.max(node.length, 1) && !canSwap)
    throw new UsageError(`give ${TARGETS} once for each --node. Only on a terminal can sticks take turns in one place`)
  for (const { kind, path } of targets) {
    if (path === '-') throw new UsageError(`--${kind} takes a path. A seed is several files, and can't go to stdout`)
    if (from && isSame(from, path)) throw new UsageError(`--from and --${kind} name the same place`)
  }
  if (to.length > 0 && format) throw new UsageError('--format goes with --image or --device, not with a folder')
  if (partition && !(format && /^[1-9]\d*$/.test(partition))) {
    throw new UsageError('--partition takes a number, and goes with --format')
  }
}

/** Also through a link. */
function isSame(...paths: [string, string]): boolean {
  const [a, b] = paths.map((path) => (existsSync(path) ? statSync(path, { bigint: true }) : undefined))
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino
}

/** Without a target, it offers the removable devices. */
export async function withMedium<Result>(
  target: Target | undefined,
  flags: TargetFlags,
  work: (medium: Medium) => Promise<Result>,
): Promise<Result> {
  const options = { format: flags.format, partition: flags.partition ? Number(flags.partition) : undefined }
  const { kind, path } = target ?? { kind: 'device', path: await pickDevice() }
  const medium =
    kind === 'to' ? openFolder(checkedFolder(path)) : await (kind === 'image' ? openImage : openDevice)(path, options)
  try {
    return await work(medium)
  } finally {
    await medium.close()
  }
}

/** A new folder is fine for an export. Where sticks get mounted, it would only look like a seeded stick. */
function checkedFolder(path: string): string {
  const folder = resolve(path)
  const mountBase = /^\/(mnt|media|run\/media|Volumes)(?=\/|$)/.exec(folder)?.[0]
  if (existsSync(folder)) {
    const stats = statSync(folder)
    if (!stats.isDirectory()) throw new Error(`${folder} is not a folder. A file takes --image, and a disk --device.`)
    if (mountBase && stats.dev === statSync(dirname(mountBase)).dev)
      throw new Error(`Nothing is mounted at ${folder}. Mount the stick, or export to another folder.`)
    return folder
  }
  if (mountBase || !existsSync(dirname(folder))) {
    throw new Error(`The folder ${folder} does not exist. Is the stick mounted?`)
  }
  return folder
}

async function pickDevice(): Promise<string> {
  const choices = (await removableDevices()).map(({ path, title }) => ({ title, value: path }))
  if (choices.length === 0) throw new Error(`No removable device is plugged in. Plug in a stick, or give ${TARGETS}.`)
  const path = await ask<string>({ type: 'select', message: 'Which device gets the seed?', choices })
  if (!path) throw new Error('Stopped, because no device was chosen.')
  return path
}
