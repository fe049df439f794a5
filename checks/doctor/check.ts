import type { Step } from '../../provision/engine/step.ts'

export interface Finding {
  /** `warn`: nodes can register all the same. `skip`: it could not be examined. */
  status: 'pass' | 'warn' | 'fail' | 'skip'
  /** A check that passes may leave this to its title. */
  summary?: string
  /** What was seen. Never a secret, a key, or a line of somebody's config. */
  evidence?: string[]
  /** What to do, in words. */
  advice?: string
  /** What to do, for root's shell. */
  command?: string
  /** What `--fix` applies. */
  steps?: Step[]
  /** The check whose outcome kept this one from running. */
  blockedBy?: string
}

/** One way in which the bridge can break. A check only reads, and prints nothing. */
export interface Check {
  id: string
  group: string
  /** What holds when it passes. */
  title: string
  /** It starts once these earlier checks have passed, and is skipped if one does not. */
  needs?: string[]
  /** Earlier checks that it runs beside. If it fails and so does one of these, that one is the cause. */
  unless?: string[]
  needsRoot?: boolean
  /** The ids of the provisioning steps that it answers for. */
  covers?: string[]
  run(): Promise<Finding>
}

export const PASS: Finding = { status: 'pass' }
export const NEEDS_ROOT: Finding = { status: 'skip', summary: 'needs root' }
