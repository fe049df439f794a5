// A real block device for a throwaway host, which otherwise sees none.
import { execFileSync } from 'node:child_process'
import { HOST_ENV } from './images.ts'

const losetup = (...args) => execFileSync('losetup', args, { env: HOST_ENV, encoding: 'utf8' }).trim()

/**
 * Attaches `file`, a path on the host, to a loop device. The host gets that one device node, under the kernel's name
 * or as `node`, for as long as `work(node)` runs.
 */
export async function withLoop(host, file, work, { node = '', readOnly = false, sectorSize = 512 } = {}) {
  const flags = ['--find', '--show', '--sector-size', `${sectorSize}`, ...(readOnly ? ['--read-only'] : [])]
  const device = losetup(...flags, `/proc/${host.pid}/root${file}`)
  const path = node || device
  try {
    const numbers = execFileSync('stat', ['-c', '0x%t 0x%T', device], { encoding: 'utf8' }).trim()
    await host.sh(`mknod -m 600 ${path} b ${numbers}`)
    return await work(path)
  } finally {
    // The node goes first, because the next user of the number may be another test.
    await host.run(`rm -f ${path}`).finally(() => losetup('--detach', device))
  }
}
