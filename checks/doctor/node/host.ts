// What the checks of a node share.
import { basename } from 'node:path'
import { fact } from '../../../provision/engine/facts.ts'
import type { Step } from '../../../provision/engine/step.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { nodeSteps } from '../../../provision/steps/node/node-steps.ts'
import { readRegistry, type ServerEntry, startableEntry } from '../../../runtime/mcp/registry.ts'
import { MOTHER_ENTRY, REGISTRY } from '../../../runtime/shared/names.ts'
import { type Ending, runAsAccount } from '../as-account.ts'
import type { Finding } from '../check.ts'
import { stepsNamed } from '../inspection.ts'

/** Made once, so that the attached seed is read once. */
const allSteps = fact(() => nodeSteps())

export const steps = (...ids: string[]): Step[] => stepsNamed(allSteps(), ids)

export const ASK_MOTHER: Pick<Finding, 'advice' | 'command'> = {
  advice: 'The cause is on mother. Run there:',
  command: kitCommand('doctor'),
}

export const FROM_SEED: Pick<Finding, 'advice' | 'command'> = {
  advice: 'Write a new seed on mother, attach it to this host, and import it (for a folder, add --seed DIR):',
  command: kitCommand('node'),
}

export interface SshCommand {
  program: string
  /** Up to the destination. */
  args: string[]
  /** What it asks mother to run. */
  sent: string
  env: object
}

export const motherEntry = (): ServerEntry => startableEntry(readRegistry(REGISTRY).servers.mother)

export const isSsh = ({ command }: ServerEntry): boolean => basename(command) === 'ssh'

/** The registry's way to mother. For one that is not ssh, the heartbeat's. */
export function sshCommand(): SshCommand {
  const entry: ServerEntry = isSsh(motherEntry()) ? motherEntry() : MOTHER_ENTRY
  const words = entry.args ?? []
  const afterHost = words.findIndex((word) => /^(\S+@)?mother$/.test(word)) + 1
  // ssh takes options after the destination too.
  const end = afterHost && !words[afterHost]?.startsWith('-') ? afterHost : words.length
  return { program: entry.command, args: words.slice(0, end), sent: words.slice(end).join(' '), env: entry.env ?? {} }
}

/** `ssh -G`: what the config comes to for that command. */
export const shownConfig = fact((): Promise<Ending> => {
  const { program, args, env } = sshCommand()
  return runAsAccount([program, '-G', ...args], { env })
})

export async function sshSetting(keyword: string): Promise<string | undefined> {
  return new RegExp(`^${keyword} (.*)$`, 'im').exec((await shownConfig()).stdout)?.[1]
}

export async function motherEndpoint(): Promise<string> {
  return `${await sshSetting('hostname')}, port ${await sshSetting('port')}`
}
