// Where sshd finds keys for the hive's account, beside authorized_keys.

import { ACCOUNT, AUTHORIZED_KEYS } from '../../runtime/shared/names.ts'
import { fact } from '../engine/facts.ts'
import { findAccount } from '../host/accounts.ts'
import { filesNamedBy } from './config.ts'
import { allSshdSettings, keyFilePattern } from './policy.ts'

export interface KeySources {
  /** For this account alone, such as authorized_keys2. */
  otherFiles: string[]
  /** Other accounts log in by these too, so the kit never edits them. */
  sharedFiles: string[]
  /** The settings that let keys in which no file lists. */
  unlisted: string[]
}

export const keySources = fact(async (): Promise<KeySources> => {
  const settings = await allSshdSettings()
  const valuesOf = (keyword: string): string[] =>
    settings.flatMap((each) => each.get(keyword.toLowerCase()) ?? []).filter((value) => value !== 'none')
  const words = valuesOf('AuthorizedKeysFile').flatMap((value) => value.split(' '))
  const isOwn = (word: string): boolean => word.includes('%U') || keyFilePattern(word).includes(ACCOUNT)
  const uid = words.some((word) => word.includes('%U')) && (await findAccount(ACCOUNT))?.uid
  const filesOf = (some: string[]): string[] => {
    const paths = some.flatMap((word) => filesNamedBy(keyFilePattern(word.replaceAll('%U', `${uid}`))))
    return [...new Set(paths)].filter((path) => path !== AUTHORIZED_KEYS)
  }
  return {
    otherFiles: filesOf(words.filter(isOwn)),
    sharedFiles: filesOf(words.filter((word) => !isOwn(word))),
    unlisted: ['AuthorizedKeysCommand', 'TrustedUserCAKeys'].filter((keyword) => valuesOf(keyword).length > 0),
  }
})
