import { isIP } from 'node:net'
import { look } from './shell.ts'

/** Undefined while the resolver hangs. By another program, because such a look-up would keep this one from ending. */
export async function addressesOf(host: string): Promise<string[] | undefined> {
  if (isIP(host)) return [host]
  return look`getent hosts ${host}`.then(
    ({ stdout }) => stdout.match(/^\S+/gm) ?? [],
    () => undefined,
  )
}
