// Picks the back end for this host, and refuses a host that has none.

import { findProgram, isFreeBsd } from '../../runtime/shared/system.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { System } from './backend.ts'
import { SUPPORTED_SYSTEMS } from './backend.ts'
import { freebsd } from './freebsd.ts'
import { linux } from './linux.ts'

export const system: System = isFreeBsd() ? freebsd : linux

export function requireSupportedSystem(): void {
  const { platform } = process
  if (platform !== 'linux' && platform !== 'freebsd') {
    throw unsupported(`${platform === 'darwin' ? 'macOS' : platform} is not supported`)
  }
  for (const tool of isFreeBsd() ? [] : ['getent', 'flock']) {
    if (!findProgram(tool)) throw unsupported(`this host has no ${tool}`)
  }
}

/** For a step that plans to change an account. A host whose accounts are in order needs no such tool. */
export function requireAccountTool(job: keyof System['accountTools']): void {
  const tool = system.accountTools[job]
  if (!findProgram(tool)) throw unsupported(`this host has no ${tool}, to ${job} an account`)
}

const unsupported = (problem: string): Obstacle => new Obstacle(problem, { advice: SUPPORTED_SYSTEMS })
