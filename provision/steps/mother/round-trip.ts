// Calls this mother through its own sshd, as a node would.

import { messageOf } from '../../../runtime/shared/errors.ts'
import { NotYet, Obstacle } from '../../engine/obstacle.ts'
import { askTheDoctor } from '../../host/kit.ts'
import { keyPairIn, TEST_KEY_FILE } from '../../keys/private-keys.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { commandToAdmit } from '../../sshd/advice.ts'
import { type Call, withSsh, withStockSsh } from '../../sshd/client.ts'
import { describeRefusals, readSshdPolicy } from '../../sshd/policy.ts'
import { hostKeys, localEndpoint, localSshdSettings } from '../../sshd/settings.ts'
import { requireTryLater, trySamples } from '../shared/samples.ts'

const ROUND_TRIP_TIMEOUT_MS = 45_000
/** How many calls the doctor makes at once. */
const SESSIONS_NEEDED = 6

/** Logs in to this mother with the test key, whose calls are rolled back. */
export async function withTestKey<Result>(timeoutMs: number, work: (call: Call) => Promise<Result>): Promise<Result> {
  const privateKey = keyPairIn(TEST_KEY_FILE)?.privateKey
  if (!privateKey) throw new NotYet('there is no test key')
  const login = { ...(await localEndpoint()), privateKey, hostKeys: await hostKeys(), timeoutMs }
  const viaStockSsh = (): Promise<Result> => withStockSsh(login, TEST_KEY_FILE, work)
  if (Number((await localSshdSettings()).get('maxsessions')) < SESSIONS_NEEDED) return viaStockSsh()
  // ssh2 is much quicker, and lacks the newest algorithms.
  return withSsh(login, work).catch((error) =>
    /no matching/.test(messageOf(error)) ? viaStockSsh() : Promise.reject(error),
  )
}

/** Returns what it proved. */
export async function proveRoundTrip(postgres: Postgres): Promise<string> {
  // Trying anyway would earn a penalty, or under a ForceCommand store the samples for good.
  const { local } = await readSshdPolicy()
  if (local.refusals.length > 0) {
    const problem = `the SSH round trip cannot be made from ${local.address}: ${describeRefusals(local.refusals)}`
    throw new Obstacle(problem, { advice: 'Let this host call itself:', command: commandToAdmit([local]) })
  }
  const isStandby = await postgres.isStandby()
  try {
    await withTestKey(ROUND_TRIP_TIMEOUT_MS, isStandby ? requireTryLater : trySamples)
  } catch (error) {
    throw new Obstacle(`the SSH round trip failed: ${messageOf(error)}`, askTheDoctor())
  }
  if (isStandby) return 'a cost report went through sshd, and the standby answered "try later"'
  return 'a registration and a cost report went through sshd, and were rolled back'
}
