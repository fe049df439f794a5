// The ways in which sshd's config can keep the hive's account from its bridge.
import { resolve } from 'node:path'
import { ACCOUNT, AUTHORIZED_KEYS, HOME } from '../../runtime/names.ts'
import { matchesPattern, matchesUser } from '../formats/ssh-patterns.ts'
import { findAccount } from './accounts.ts'
import { fact } from './facts.ts'
import { look } from './shell.ts'
import type { SshdSettings } from './sshd.ts'

export interface Refusal {
  keyword: string
  /** Follows the keyword, to make a sentence. */
  effect: string
  /** The value that lets the account in. A list of denials has `entry` instead. */
  cure?: string
  /** The entry of DenyUsers or DenyGroups that takes in the account. */
  entry?: string
}

/** An account that is yet to be made will have a group of its own name. */
const accountGroups = fact(async (): Promise<string[]> => {
  return (await findAccount(ACCOUNT)) ? (await look`id -Gn ${ACCOUNT}`).stdout.trim().split(' ') : [ACCOUNT]
})

export async function refusalsIn(settings: SshdSettings, address: string): Promise<Refusal[]> {
  const words = (keyword: string): string[] =>
    (settings.get(keyword.toLowerCase()) ?? []).flatMap((value) => value.split(' '))
  const groups = settings.has('allowgroups') || settings.has('denygroups') ? await accountGroups() : []
  const refusals: Refusal[] = []

  const lists = {
    Users: (entry: string): boolean => matchesUser(ACCOUNT, address, entry),
    Groups: (entry: string): boolean => groups.some((group) => matchesPattern(group, entry)),
  }
  for (const [kind, takesUsIn] of Object.entries(lists)) {
    const entry = words(`Deny${kind}`).find(takesUsIn)
    if (entry) refusals.push({ keyword: `Deny${kind}`, effect: `${entry} shuts ${ACCOUNT} out`, entry })
    const allowed = words(`Allow${kind}`)
    if (allowed.length > 0 && !allowed.some(takesUsIn)) {
      const cure = kind === 'Users' ? ACCOUNT : groups[0]
      refusals.push({ keyword: `Allow${kind}`, effect: `leaves ${ACCOUNT} out`, cure })
    }
  }

  const demand = (keyword: string, isFine: (word: string) => boolean, cure: string, effect: string): void => {
    if (words(keyword).length > 0 && !words(keyword).some(isFine)) refusals.push({ keyword, effect, cure })
  }
  const isOurFile = (path: string): boolean =>
    matchesPattern(AUTHORIZED_KEYS, resolve(HOME, path.replaceAll('%h', HOME).replaceAll('%u', ACCOUNT)))
  const takesOurKeys = (list: string): boolean => list.split(',').includes('ssh-ed25519')
  demand('RefuseConnection', (word) => word === 'no', 'no', 'ends the connection')
  demand('PubkeyAuthentication', (word) => word !== 'no', 'yes', 'is off')
  demand('AuthenticationMethods', (word) => /^(any|publickey)$/.test(word), 'publickey', 'asks for more than a key')
  demand('PubkeyAcceptedAlgorithms', takesOurKeys, '+ssh-ed25519', 'leaves out ssh-ed25519')
  // A command may hand sshd the same file.
  if (words('AuthorizedKeysCommand').every((word) => word === 'none'))
    demand('AuthorizedKeysFile', isOurFile, '.ssh/authorized_keys', `does not name ${AUTHORIZED_KEYS}`)
  demand('ChrootDirectory', (word) => word === 'none' || word === '/', 'none', 'hides the bridge')
  demand('MaxSessions', (word) => word !== '0', '10', 'allows no session')
  // Even one that names the bridge: the bridge would not learn which key called.
  if ((settings.get('forcecommand')?.[0] ?? 'none') !== 'none')
    refusals.push({ keyword: 'ForceCommand', effect: `overrides the command of ${ACCOUNT}'s keys`, cure: 'none' })
  return refusals
}
