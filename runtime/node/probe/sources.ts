// Where the probe looks. None of it throws: what can't be read is unknown.

import { readdirSync, readFileSync } from 'node:fs'
import { runProcess } from '../../shared/process.ts'
import { findProgram } from '../../shared/system.ts'

export const PROBE_TIMEOUT_MS = 10_000

/** What a program prints, if it is there and succeeds in time. */
export async function outputOf(program: string, ...args: string[]): Promise<string | undefined> {
  if (!findProgram(program)) return undefined
  const { code, stdout } = await runProcess(program, args, { timeoutMs: PROBE_TIMEOUT_MS })
  return code === 0 ? stdout : undefined
}

export function contentOf(path: string): string {
  try {
    return readFileSync(path, 'utf8').replaceAll('\0', '').trim()
  } catch {
    return ''
  }
}

export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder)
  } catch {
    return []
  }
}

export const gigabytes = (bytes: number): number => Math.round((bytes / 2 ** 30) * 100) / 100
