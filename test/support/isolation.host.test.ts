import { existsSync } from 'node:fs'
import { expect, test } from 'vitest'
import { startHost } from './host.ts'
import { SYSTEM } from './images.ts'

test('a throwaway host has real servers, no disks, and leaves nothing on the machine', async () => {
  const host = await startHost('servers')
  await host.write('/etc/colibri-throwaway-mark', 'x')
  expect(await host.sql('SELECT 1 + 1', 'postgres')).toBe('2')
  expect(await host.sh('ssh-keyscan -t ed25519 127.0.0.1')).toContain('ssh-ed25519')
  expect(await host.sh('find /dev -type b')).toBe('')
  await host.stop()
  expect(existsSync('/etc/colibri-throwaway-mark')).toBe(false)
})

test.runIf(SYSTEM === 'debian13')('a Debian 13 host has its own Node, and no program of the machine', async () => {
  const host = await startHost('bare')
  expect(await host.sh('cut -d. -f1 /etc/debian_version; dpkg -S $(realpath $(command -v node))')).toMatch(
    /^13\nnodejs: /,
  )
  expect(await host.sh('ls /usr/local/bin; command -v gcc psql sshd || :')).toBe('colibri-bridge')
  await host.stop()
})
