import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { guardedArguments } from '../../../runtime/node/ssh.ts'

test('a failed ssh -G gives strict host checking and timeouts, and is not remembered', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'ssh-'))
  onTestFinished(() => {
    vi.unstubAllEnvs()
    rmSync(folder, { recursive: true })
  })
  vi.stubEnv('PATH', folder)
  const optionsAfter = async (script) => {
    writeFileSync(join(folder, 'ssh'), `#!/bin/sh\n${script}\n`, { mode: 0o755 })
    const args = await guardedArguments({ command: 'ssh', args: ['-o', 'StrictHostKeyChecking=accept-new'] })
    return args.filter((word) => word.includes('=')).join(' ')
  }
  const timeouts = 'ConnectTimeout=6 ServerAliveInterval=2 ServerAliveCountMax=3'
  for (const failure of ['exit 255', 'echo connecttimeout 9; kill -KILL $$']) {
    // ssh takes the first value of an option.
    expect(await optionsAfter(failure)).toBe(
      `BatchMode=yes ${timeouts} StrictHostKeyChecking=yes UpdateHostKeys=yes StrictHostKeyChecking=accept-new`,
    )
  }
  expect(await optionsAfter('echo connecttimeout 9; echo serveraliveinterval 9; echo stricthostkeychecking ask')).toBe(
    'BatchMode=yes StrictHostKeyChecking=accept-new',
  )
})
