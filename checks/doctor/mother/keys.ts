// What the checks of keys share.

import { fact } from '../../../provision/engine/facts.ts'
import { Obstacle } from '../../../provision/engine/obstacle.ts'
import type { Step } from '../../../provision/engine/step.ts'
import type { KeyLine } from '../../../provision/formats/authorized-keys.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { authorizedLines } from '../../../provision/keys/authorized.ts'
import { sharedKeyPair } from '../../../provision/keys/mother-keys.ts'
import { type HiveKey, listKeys } from '../../../provision/keys/store.ts'
import { postgres, steps } from './host.ts'

export interface NumberedLine extends KeyLine {
  number: number
}

export const numberedLines = fact((): NumberedLine[] =>
  authorizedLines().map((line, index) => ({ ...line, number: index + 1 })),
)

/** Each key of hive_keys, with the lines of authorized_keys that hold it. */
export const keysWithLines = fact(async (): Promise<(HiveKey & { lines: NumberedLine[] })[]> => {
  const keys = new Map(
    (await listKeys(postgres)).map((key) => [key.publicKey.base64, { ...key, lines: [] as NumberedLine[] }]),
  )
  for (const line of numberedLines()) keys.get(line.key?.base64 ?? '')?.lines.push(line)
  return [...keys.values()]
})

/** Where hive_keys was lost, a shared key that has no line either looks new, and may have been revoked. */
export async function requireKnownSharedKey(): Promise<void> {
  const base64 = sharedKeyPair()?.publicKey.base64
  if (!base64 || numberedLines().some(({ key }) => key?.base64 === base64)) return
  if ((await keysWithLines()).some(({ publicKey }) => publicKey.base64 === base64)) return
  throw new Obstacle(
    'the shared key is in neither hive_keys nor authorized_keys, so it may have been revoked',
    `If it never was, \`${kitCommand('mother')}\` authorizes it again. Otherwise make a new one: ${kitCommand('keys', 'rotate')}`,
  )
}

/** The step that derives authorized_keys, for --fix. A shared key that is made after this call is new for certain. */
export function keyStep(): Step {
  const [step] = steps('authorized-keys') as [Step]
  const hadSharedKey = sharedKeyPair() !== undefined
  return {
    ...step,
    async inspect() {
      if (hadSharedKey) await requireKnownSharedKey()
      return step.inspect()
    },
  }
}
