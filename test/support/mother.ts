// What the tests of provisioning share.
import { realpathSync } from 'node:fs'
import { expect, onTestFinished } from 'vitest'
import { startHost } from './host.ts'
import { ROOT } from './images.ts'

export const AUTHORIZED_KEYS = '/var/db/colibri/.ssh/authorized_keys'
export const REGISTRY = '/usr/local/etc/colibri/external-mcp.json'

/** A host that ends with the running test. */
export async function hostForTest(image, options = {}) {
  const host = await startHost(image, options)
  onTestFinished(host.stop)
  return host
}

/** Gives the JSON document, with `code`, `stderr` and `step(id)` added. */
export async function provision(host, flags = '', prefix = '') {
  const { code, stdout, stderr } = await host.run(`${prefix} colibri-bridge mother --json ${flags}`)
  const report = JSON.parse(stdout)
  return { ...report, code, stdout, stderr, step: (id) => report.steps.find((step) => step.id === id) }
}

export async function provisionOk(host, flags = '', prefix = '') {
  const run = await provision(host, flags, prefix)
  expect(run.stderr).toBe('')
  expect(run.code).toBe(0)
  return run
}

export const hbaPathOf = (host) => host.sql('SHOW hba_file', 'postgres')

/** Every path that provisioning might touch, with all that a write would change. An overlay's inode numbers drift. */
export const filesOf = (host, fields = '%C@') =>
  host.sh(
    `find /etc /usr/local/bin /usr/local/etc /usr/local/lib/colibri /var/db /root/seed -printf '%p %U %G %m ${fields}\\n' 2>/dev/null | sort || :`,
  )

export const dumpOf = (host) => host.sh("cd / && runuser -u postgres -- pg_dumpall | grep -Ev '^.(un)?restrict'")

/** Lets other accounts on the host reach the checkout and its Node, wherever those lie. */
export const openCheckout = (host) =>
  host.sh(`for path in ${ROOT} ${realpathSync(`${ROOT}/node_modules`)} ${process.execPath}; do
    while [ $path != / ]; do [ -f $path ] || chmod o+x $path; path=$(dirname $path); done; done`)

export const reloadSshd = (host) =>
  host.sh(
    'kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done; /usr/sbin/sshd; until [ -s /run/sshd.pid ]; do sleep 0.02; done',
  )
