import { optionOf } from '../../../provision/formats/authorized-keys.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { counted, listed } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { keysWithLines, type NumberedLine } from './keys.ts'

export const keyExpiry: Check = {
  id: 'key-expiry',
  group: 'Keys',
  title: 'no key has expired',
  needs: ['authorized-key'],
  async run() {
    const live = (await keysWithLines()).filter(({ revokedAt }) => !revokedAt)
    const expired = live.filter(
      ({ expiresAt, lines }) => (expiresAt && expiresAt <= new Date()) || lines.every(hasExpired),
    )
    if (expired.length === 0) return PASS
    const shared = expired.filter(({ kind }) => kind === 'shared')
    // A stick's key is given an expiry so that it ends.
    if (shared.length === 0)
      return {
        status: 'pass',
        summary: `${counted(expired.length, 'stick key')} expired, as planned: ${listed(expired.map(({ name }) => name))}`,
      }

    const isReplaced = !shared.includes(live.findLast(({ kind }) => kind === 'shared') as (typeof live)[number])
    const revocations = shared.map(({ name }) => kitCommand('keys', 'revoke', name))
    return {
      status: isReplaced ? 'warn' : 'fail',
      summary: `${isReplaced ? 'an old' : 'the'} shared key has expired, which shuts out every stick that has it`,
      evidence: shared.map(({ name, expiresAt, lines: [line] }) =>
        line && hasExpired(line)
          ? `${name} has expiry-time="${optionOf(line, 'expiry-time')}" on line ${line.number} of authorized_keys`
          : `${name} expired at ${expiresAt?.toISOString()}`,
      ),
      advice: `Somebody chose that date, so --fix leaves it alone. ${isReplaced ? 'Retire the key' : 'Replace the key, then write the seeds anew'}:`,
      command: [...(isReplaced ? [] : [kitCommand('keys', 'rotate')]), ...revocations].join(' && '),
    }
  },
}

/** sshd reads YYYYMMDD[HHMM[SS]] in its own zone, or in UTC with a Z. Any other time voids the line. */
function hasExpired(line: NumberedLine): boolean {
  const time = optionOf(line, 'expiry-time')
  if (time === undefined) return false
  const [, year, month, day, hour = '00', minute = '00', second = '00', utc] =
    /^(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(Z|UTC)?$/i.exec(time) ?? []
  return !(new Date(`${year}-${month}-${day}T${hour}:${minute}:${second}${utc ? 'Z' : ''}`) > new Date())
}
