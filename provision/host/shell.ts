// The kit's way to run programs: zx.

import { spawn, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { closeSync, fstatSync, openSync, readSync, unlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type Options, type ProcessOutput, type ProcessPromise, $ as zx } from 'zx/core'
import type { Output } from '../../runtime/shared/process.ts'
import { searchPath } from '../../runtime/shared/system.ts'
import { quote } from '../../runtime/shared/text.ts'
import { Timeout, withTimeout } from '../../runtime/shared/timeout.ts'
import type { Owner } from '../engine/file-changes.ts'

/** A look at the host that takes longer than this counts as hanging. */
const LOOK_TIMEOUT_MS = 4000

type Shell<Result = Promise<ProcessOutput>> = (pieces: TemplateStringsArray, ...words: unknown[]) => Result

export interface ShellOptions extends Partial<Options> {
  /** Starts the program as this account. It then gets no variables but `env`. */
  as?: Owner
}

/** zx on /bin/sh, because FreeBSD has no bash. No program gets the terminal, so none can wait for an answer. */
export const shell = (options: ShellOptions = {}): Shell<ProcessPromise> => zx(zxOptions(options))

export const shellSync = (options: ShellOptions = {}): Shell<ProcessOutput> => zx({ ...zxOptions(options), sync: true })

function zxOptions({ as, env, ...options }: ShellOptions): Partial<Options> & { sync?: false } {
  const inherited = as ? {} : { ...process.env, NODE_OPTIONS: undefined }
  const ids = as && as.uid !== process.geteuid?.() ? { uid: as.uid, gid: as.gid } : {}
  return {
    shell: '/bin/sh',
    prefix: 'exec ',
    postfix: '',
    quote,
    cwd: '/',
    quiet: true,
    nothrow: true,
    stdio: [options.input ? 'pipe' : 'ignore', 'pipe', 'pipe'],
    env: { ...inherited, PATH: searchPath(), LANGUAGE: 'C', LC_MESSAGES: 'C', ...env },
    // zx has no option for an account.
    spawn: ((command: string, args: string[], more: object) =>
      spawn(command, args, { ...more, ...ids })) as typeof spawn,
    spawnSync: ((command: string, args: string[], more: object) =>
      spawnSync(command, args, { ...more, ...ids })) as typeof spawnSync,
    ...options,
    sync: false,
  }
}

/** Runs a program that only reads. It gives the output whatever the exit code, and throws if the program hangs. */
export const look: Shell = async (pieces, ...words) => {
  const stop = new AbortController()
  // In a process group of its own, so that the abort ends its children too.
  return withTimeout(LOOK_TIMEOUT_MS, shell({ ac: stop, detached: true })(pieces, ...words)).catch((error) => {
    stop.abort()
    throw error instanceof Timeout ? new Timeout(`\`${commandText(pieces, words)}\` gave ${error.message}`) : error
  })
}

/** Runs a program that changes the host, and gives what it printed. A failure throws, with the end of that. */
export async function run(pieces: TemplateStringsArray, ...words: unknown[]): Promise<string> {
  // A file, not pipes: a daemon that the program starts would hold those open, and die of them once we are gone.
  const path = join(tmpdir(), `colibri-${randomUUID()}`)
  const output = openSync(path, 'ax+', 0o600)
  unlinkSync(path)
  try {
    const { ok, exitCode, signal } = await shell({ stdio: ['ignore', output, output] })(pieces, ...words)
    const bytes = Buffer.alloc(fstatSync(output).size)
    readSync(output, bytes, { position: 0 })
    if (ok) return bytes.toString()
    const said = bytes.toString().trim().split('\n').slice(-8).join('\n')
    throw new Error(`\`${commandText(pieces, words)}\` failed (${signal ?? `exit ${exitCode}`}): ${said}`)
  } finally {
    closeSync(output)
  }
}

function commandText(pieces: TemplateStringsArray, words: unknown[]): string {
  return String.raw(pieces, ...words.map((word) => [word].flat().map(String).map(quote).join(' ')))
}

/** zx's result, in the form that the runtime has for it. */
export function outputOf({ exitCode, signal, stdout, stderr, cause }: ProcessOutput): Output {
  const startError = exitCode === null && !signal && cause instanceof Error ? cause : undefined
  return { code: exitCode ?? undefined, signal: signal ?? undefined, startError, stdout, stderr }
}
