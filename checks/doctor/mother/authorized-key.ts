import { bridgeArguments } from '../../../provision/formats/authorized-keys.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { commentedOutKeys } from '../../../provision/keys/commented-out.ts'
import { probeKeyPair, sharedKeyPair } from '../../../provision/keys/mother-keys.ts'
import { unrecordedKeys } from '../../../provision/keys/unrecorded.ts'
import { AUTHORIZED_KEYS } from '../../../runtime/shared/names.ts'
import { counted, listed } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { mendedBy } from '../inspection.ts'
import { keyStep, keysWithLines, numberedLines, requireKnownSharedKey } from './keys.ts'

export const authorizedKey: Check = {
  id: 'authorized-key',
  group: 'Keys',
  title: 'each live key is in authorized_keys',
  needs: ['private-keys'],
  covers: ['authorized-keys'],
  async run() {
    await requireKnownSharedKey()
    const keys = await keysWithLines()
    const lines = numberedLines()
    const absent = keys.filter((key) => !key.revokedAt && key.lines.length === 0)
    const shutOut = commentedOutKeys(lines)
    const commented = absent.find(({ publicKey }) => shutOut.has(publicKey.base64))
    if (commented) {
      return {
        status: 'fail',
        summary: `the live key ${commented.name} is commented out in ${AUTHORIZED_KEYS}`,
        advice: 'To let it in again, take the comment off its line. To shut it out for good:',
        command: kitCommand('keys', 'revoke', commented.name),
      }
    }
    const missing = absent.map(({ name }) => name)
    if (!lines.some(({ key }) => key?.base64 === probeKeyPair()?.publicKey.base64)) missing.push('the probe key')
    if (missing.length > 0) {
      const evidence = [`${AUTHORIZED_KEYS} has no sound line for ${listed(missing)}`]
      return {
        status: 'fail',
        summary: `authorized_keys lacks ${counted(missing.length, 'live key')}`,
        evidence,
        ...mendedBy([keyStep()]),
      }
    }

    const unrecorded = unrecordedKeys(keys, lines, sharedKeyPair()?.publicKey)
    if (unrecorded.length === 0) return PASS
    // The bridge looks a key up only where the line names it.
    const lookedUp = new Set(lines.flatMap((line) => (bridgeArguments(line) ? [line.key?.base64] : [])))
    const areRefused = unrecorded.some(({ publicKey }) => lookedUp.has(publicKey.base64))
    return {
      status: areRefused ? 'fail' : 'warn',
      summary: `hive_keys lacks ${counted(unrecorded.length, 'authorized key')}, which ${areRefused ? 'the bridge refuses' : 'cannot be listed or revoked'}`,
      evidence: [`not recorded: ${listed(unrecorded.map(({ name }) => name))}`],
      ...mendedBy([keyStep()]),
    }
  },
}
