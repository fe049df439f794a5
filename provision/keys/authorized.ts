import { AUTHORIZED_KEYS } from '../../runtime/shared/names.ts'
import { type KeyLine, parseAuthorizedKeys } from '../formats/authorized-keys.ts'
import { readIfThere } from '../host/files.ts'

export const authorizedText = (): string => readIfThere(AUTHORIZED_KEYS)?.toString('latin1') ?? ''

export const authorizedLines = (): KeyLine[] => parseAuthorizedKeys(authorizedText())
