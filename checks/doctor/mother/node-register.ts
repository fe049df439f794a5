import { capabilitiesIn, SAMPLE_REGISTRATION } from '../../../provision/steps/mother/round-trip.ts'
import { CALLER_VARIABLE, callerArguments } from '../../../runtime/bridge/caller.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { DATABASE, REGISTER_TOOL } from '../../../runtime/shared/names.ts'
import { runAsAccount } from '../as-account.ts'
import type { Check, Finding } from '../check.ts'
import { inspect } from '../inspection.ts'
import { quoted } from '../secrets.ts'
import { psqlCommand, steps } from './host.ts'

export const nodeRegister: Check = {
  id: 'node-register',
  group: 'Programs',
  title: 'the registration tool takes a sample request',
  needs: ['runtime', 'bridge-config', 'read-only'],
  covers: ['node-register'],
  async run() {
    const finding = await inspect(steps('node-register'), `${REGISTER_TOOL} is missing, not executable, or not ours`)
    // Only our own tool rolls the sample back.
    if (finding.status === 'fail') return finding
    const env = { [CALLER_VARIABLE]: callerArguments({ probe: true }) }
    const reply = await runAsAccount([REGISTER_TOOL], { input: SAMPLE_REGISTRATION, env })
    if (reply.hung) return refusedByDatabase('a sample registration hangs', [], 'hive_nodes')
    try {
      capabilitiesIn(reply)
      return finding
    } catch (error) {
      return refusedByDatabase('a sample registration fails', quoted(messageOf(error)), 'hive_nodes')
    }
  },
}

/** For when all that the kit put into the database has passed its own check. */
export async function refusedByDatabase(summary: string, evidence: string[], table: string): Promise<Finding> {
  return {
    status: 'fail',
    summary,
    evidence,
    advice: `What the kit installed is in order. Look for a lock, or for a trigger, constraint or policy that was added to ${table}:`,
    command: await psqlCommand(`\\c ${DATABASE}`, `\\d ${table}`),
  }
}
