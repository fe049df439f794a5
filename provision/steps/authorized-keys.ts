import { callerArguments } from '../../runtime/bridge/caller.ts'
import { ACCOUNT, AUTHORIZED_KEYS, FORCED_COMMAND, SSH_DIR } from '../../runtime/names.ts'
import {
  bridgeArguments,
  type Grant,
  type KeyLine,
  optionOf,
  parseAuthorizedKeys,
  withGrants,
} from '../formats/authorized-keys.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { EXECUTE, findAccount, READ } from '../host/accounts.ts'
import { NotYet } from '../host/obstacle.ts'
import { localEndpoint } from '../host/sshd.ts'
import { recall, remember } from '../host/state.ts'
import { authorizedLines, authorizedText } from '../keys/authorized.ts'
import { probeKeyPair, sharedKeyPair } from '../keys/mother-keys.ts'
import { addKeys, commentFor, type HiveKey, listKeys, type NewKey } from '../keys/store.ts'
import { unrecordedKeys } from '../keys/unrecorded.ts'
import type { Postgres } from '../postgres/admin.ts'
import { passesStrictModes } from './account.ts'
import { fileChanges, folderChanges, type Placement, removalChanges } from './file-changes.ts'
import type { Change, Step } from './step.ts'

/** The lines that led to the bridge before we rewrote them. */
const ADOPTED_LINES = 'adopted authorized_keys lines'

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
      const text = authorizedText()
      const lines = parseAuthorizedKeys(text)
      const recorded = await listKeys(postgres)
      const shared = sharedKeyPair()?.publicKey
      const unrecorded = unrecordedKeys(recorded, lines, shared)
      const probe = await probeGrant()
      const grants = [...recorded.filter(({ revokedAt }) => !revokedAt), ...unrecorded]
        .map(grantFor)
        .concat(probe ?? [])
      const isRevoked = revocationTest(recorded)
      const wanted = withGrants(text, grants, (line) => isRevoked(line) || bridgeArguments(line) === '--probe')

      if (unrecorded.length > 0) {
        const summary = `record in hive_keys: ${unrecorded
          .map(({ name }) => name)
          .slice(0, 5)
          .join(', ')}${unrecorded.length > 5 ? ' and more' : ''}`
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
      return { changes, notes: foreignKeyNotes(parseAuthorizedKeys(wanted)) }
    },
    async inspectRemoval() {
      const lines = authorizedLines()
      const isRevoked = revocationTest(await listKeys(postgres))
      const adopted = parseAuthorizedKeys(recall(ADOPTED_LINES) ?? '').filter((line) => !isRevoked(line))
      const originals = new Map(adopted.map(({ key, source }) => [key?.base64, source]))
      const isOurs = (line: KeyLine): boolean => Boolean(bridgeArguments(line))
      const text = lines.map((line) => (isOurs(line) ? (originals.get(line.key?.base64) ?? '') : line.source)).join('')
      if (!lines.some(isOurs)) return { changes: text ? [] : removalChanges(AUTHORIZED_KEYS, SSH_DIR) }
      // A later install derives the lines again, and must not drop a range that the operator added.
      const ranges = lines.flatMap((line) =>
        isOurs(line) && line.key ? [[fingerprintOf(line.key), optionOf(line, 'from')]] : [],
      )
      const keepRanges = (): Promise<unknown> =>
        postgres.rows('UPDATE hive_keys SET from_pattern = $1::jsonb ->> fingerprint WHERE $1::jsonb ? fingerprint', [
          Object.fromEntries(ranges),
        ])
      return {
        changes: [{ summary: "keep each key's from= in hive_keys", apply: keepRanges }, ...(await writeChanges(text))],
      }
    },
  }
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
function inLocalZone(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().replace(/\D/g, '').slice(0, 14)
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
  const listed = `${numbers.slice(0, 10).join(', ')}${numbers.length > 10 ? ' and more' : ''}`
  return [
    `other people's keys stay (line ${listed}). They get no shell, but without "restrict" they can forward to PostgreSQL as ${ACCOUNT}.`,
  ]
}
