// The same calls through the system's ssh, one connection each, for an sshd whose settings ssh2 cannot meet.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { ACCOUNT } from '../../runtime/names.ts'
import { withTimeout } from '../../runtime/timeout.ts'
import { withMotherKeys } from '../formats/known-hosts.ts'
import { shell } from '../host/shell.ts'
import type { Call, SshLogin } from './ssh.ts'

const SSH_FAILED = 255

export async function withStockSsh<Result>(
  { host, port, hostKeys, timeoutMs }: Omit<SshLogin, 'privateKey'>,
  keyFile: string,
  work: (call: Call) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'colibri-probe-'))
  const pins = join(folder, 'known_hosts')
  const options = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'StrictHostKeyChecking=yes',
    'HostKeyAlias=mother',
    'LogLevel=error',
    `UserKnownHostsFile=${pins}`,
  ]
  const words = [
    '-F',
    'none',
    '-T',
    '-i',
    keyFile,
    '-p',
    port,
    '-l',
    ACCOUNT,
    ...options.flatMap((option) => ['-o', option]),
    host,
  ]
  const stop = new AbortController()
  try {
    writeFileSync(pins, withMotherKeys('', hostKeys))
    return await work(async (command, input = '') => {
      const running = shell({ input, ac: stop })`ssh ${words} ${command ? [command] : []}`
      const { exitCode, stdout, stderr } = await withTimeout(timeoutMs, running)
      if (exitCode === SSH_FAILED) throw new Error(stderr.trim())
      return { code: exitCode, stdout, stderr }
    })
  } finally {
    stop.abort()
    rmSync(folder, { recursive: true })
  }
}
