import { callerArguments } from '../../../runtime/bridge/caller.ts'
import { ACCOUNT, AUTHORIZED_KEYS, FORCED_COMMAND, SSH_DIR } from '../../../runtime/shared/names.ts'
import { listed } from '../../../runtime/shared/text.ts'
import { fileChanges, folderChanges, type Placement, removalChanges } from '../../engine/file-changes.ts'
import { NotYet } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import {
  bridgeArguments,
  type Grant,
  type KeyLine,
  optionOf,
  parseAuthorizedKeys,
  withGrants,
} from '../../formats/authorized-keys.ts'
import { appendLines } from '../../formats/lines.ts'
import { fingerprintOf } from '../../formats/public-key.ts'
import { EXECUTE, findAccount, READ } from '../../host/accounts.ts'
import { kitCommand } from '../../host/kit.ts'
import { recall, remember } from '../../host/state.ts'
import { authorizedLines, authorizedText } from '../../keys/authorized.ts'
import { commentedOutKeys } from '../../keys/commented-out.ts'
import { localClock } from '../../keys/limits.ts'
import { probeKeyPair, sharedKeyPair } from '../../keys/mother-keys.ts'
import { addKeys, commentFor, type HiveKey, listKeys, type NewKey } from '../../keys/store.ts'
import { unrecordedKeys } from '../../keys/unrecorded.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { localEndpoint } from '../../sshd/settings.ts'
import { passesStrictModes } from '../shared/account.ts'

/** The lines that led to the bridge before we rewrote them. */
const ADOPTED_LINES = 'adopted authorized_keys lines'

/** Our lines as --uninstall found them, with the restrictions that the operator had added. */
const PARKED_LINES = 'uninstalled authorized_keys lines'

export async function sshFolderChanges(): Promise<Change[]> {
  return folderChanges({
    path: SSH_DIR,
    owner: ACCOUNT,
    mode: 0o700,
    accepts: passesStrictModes(await findAccount(ACCOUNT), EXECUTE),
  })
}

/** Derives the file from hive_keys: a live key has one confined line, and a revoked one has none. */
export function authorizedKeysStep(postgres: Postgres): Step {
  return {
    id: 'authorized-keys',
    title: 'each live key is authorized once, and confined to the bridge',
    async inspect() {
      const changes = await sshFolderChanges()
      const parked = recall(PARKED_LINES)
      const shutOut = commentedOutKeys(authorizedLines())
      const isShutOut = ({ publicKey }: NewKey): boolean => shutOut.has(publicKey.base64)
      const returning = parseAuthorizedKeys(parked ?? '').filter(({ key }) => key && !shutOut.has(key.base64))
      const text = appendLines(
        authorizedText(),
        returning.map(({ source }) => source.trimEnd()),
      )
      const lines = parseAuthorizedKeys(text)
      const recorded = await listKeys(postgres)
      const unrecorded = unrecordedKeys(recorded, lines, sharedKeyPair()?.publicKey)
      const live = [...recorded.filter(({ revokedAt }) => !revokedAt), ...unrecorded]
      const grants = live
        .filter((key) => !isShutOut(key))
        .map(grantFor)
        .concat((await probeGrant()) ?? [])
      const isRevoked = revocationTest(recorded)
      const wanted = withGrants(text, grants, (line) => isRevoked(line) || bridgeArguments(line) === '--probe')

      if (unrecorded.length > 0) {
        const summary = `record in hive_keys: ${listed(unrecorded.map(({ name }) => name))}`
        const apply = (): Promise<void> => {
          const adopted = lines
            .filter((line) => bridgeArguments(line) === '')
            .map(({ source }) => `${source.trimEnd()}\n`)
          if (adopted.length > 0) remember(ADOPTED_LINES, (recall(ADOPTED_LINES) ?? '') + adopted.join(''))
          return addKeys(postgres, unrecorded)
        }
        changes.push({ summary, apply })
      }
      if (grants.length === 0) throw new NotYet('there are no keys')
      changes.push(...(await writeChanges(wanted)))
      if (parked)
        changes.push({
          summary: 'forget the lines that --uninstall kept',
          apply: () => remember(PARKED_LINES, undefined),
        })
      const commented = live
        .filter(isShutOut)
        .map(
          ({ name }) =>
            `${name} is commented out, and stays so. To shut it out of open connections too: ${kitCommand('keys', 'revoke', name)}`,
        )
      return { changes, notes: [...commented, ...foreignKeyNotes(parseAuthorizedKeys(wanted))] }
    },
    async inspectRemoval() {
      const lines = authorizedLines()
      const isRevoked = revocationTest(await listKeys(postgres))
      const adopted = parseAuthorizedKeys(recall(ADOPTED_LINES) ?? '').filter((line) => !isRevoked(line))
      const originals = new Map(adopted.map((line) => [line.key?.base64, line]))
      const isOurs = (line: KeyLine): boolean => Boolean(bridgeArguments(line))
      const text = lines
        .map((line) => (isOurs(line) ? restored(line, originals.get(line.key?.base64)) : line.source))
        .join('')
      if (!lines.some(isOurs)) return { changes: text ? [] : removalChanges(AUTHORIZED_KEYS, SSH_DIR) }
      const park = (): void =>
        remember(
          PARKED_LINES,
          lines
            .filter(isOurs)
            .map(({ source }) => `${source.trimEnd()}\n`)
            .join(''),
        )
      return {
        changes: [{ summary: 'keep our lines for a later install', apply: park }, ...(await writeChanges(text))],
      }
    },
  }
}

/** An adopted key gets its old line back, unless the operator has restricted it further since. */
function restored(line: KeyLine, original: KeyLine | undefined): string {
  if (!original) return ''
  const isAsItWas = ['from', 'expiry-time'].every((name) => optionOf(line, name) === optionOf(original, name))
  return isAsItWas ? original.source : line.source.replace(` ${bridgeArguments(line)}`, '')
}

export async function authorizedKeysPlacement(): Promise<Placement> {
  const accepts = passesStrictModes(await findAccount(ACCOUNT), READ)
  return { path: AUTHORIZED_KEYS, owner: ACCOUNT, mode: 0o600, accepts }
}

async function writeChanges(text: string): Promise<Change[]> {
  return fileChanges({ ...(await authorizedKeysPlacement()), content: Buffer.from(text, 'latin1'), backUp: true })
}

function revocationTest(recorded: HiveKey[]): (line: KeyLine) => boolean {
  const revoked = new Set(recorded.filter(({ revokedAt }) => revokedAt).map(({ publicKey }) => publicKey.base64))
  return ({ key }) => key !== undefined && revoked.has(key.base64)
}

export function grantFor(key: NewKey): Grant {
  return {
    key: { ...key.publicKey, comment: commentFor(key) },
    command: `${FORCED_COMMAND} ${callerArguments({ key: fingerprintOf(key.publicKey) })}`,
    from: key.fromPattern ?? undefined,
    expiryTime: key.expiresAt ? inLocalZone(key.expiresAt) : undefined,
  }
}

/** sshd reads YYYYMMDDHHMMSS in the server's zone, and takes a Z only from 9.1 on. */
function inLocalZone(time: Date): string | undefined {
  return localClock(time)?.replace(/\D/g, '')
}

export async function probeGrant(): Promise<Grant | undefined> {
  const key = probeKeyPair()?.publicKey
  if (!key) return undefined
  const from = [...new Set(['127.0.0.1', '::1', (await localEndpoint()).host])].join(',')
  return { key, command: `${FORCED_COMMAND} ${callerArguments({ probe: true })}`, from, fixedFrom: true }
}

function foreignKeyNotes(lines: KeyLine[]): string[] {
  const numbers = lines.flatMap((line, index) => (line.key && bridgeArguments(line) === undefined ? index + 1 : []))
  if (numbers.length === 0) return []
  return [
    `other people's keys stay (line ${listed(numbers)}). They get no shell, but without "restrict" they can forward to PostgreSQL as ${ACCOUNT}.`,
  ]
}
