// A throwaway host that stays up while a test runs commands on it.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { HOST_ENV, imageFlags, ROOT, START_SERVICES, THROWAWAY_HOST } from './images.ts'

/** ssh's default takes 200 ms of CPU for each login. The benchmarks and the demo keep it. */
export const QUICK_EXCHANGE = process.env.VITEST ? 'KexAlgorithms=curve25519-sha256' : ''

/**
 * Starts a host from an image of images.ts, with `colibri-bridge` on its PATH and the checkout as its working folder.
 * `services` starts sshd and PostgreSQL. The host ends with `stop()`, or with this process.
 */
export async function startHost(image, options = {}) {
  const { name = 'mother', services = !['bare', 'freebsd'].includes(image), system } = options
  const boot = [
    `ln -sf ${ROOT}/dist/cli/colibri-bridge.js /usr/local/bin/colibri-bridge`,
    QUICK_EXCHANGE && `echo '${QUICK_EXCHANGE}' >/etc/ssh/ssh_config.d/quick.conf`,
    services && START_SERVICES,
  ]
  const script = `${boot.filter(Boolean).join(' && ')} && echo up && exec cat`
  const holder = spawn(THROWAWAY_HOST, ['--name', name, ...imageFlags(image, system), 'sh', '-c', script], {
    cwd: ROOT,
    env: HOST_ENV,
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  const ended = once(holder, 'exit')
  const [first] = await Promise.race([once(holder.stdout, 'data'), ended])
  if (String(first) !== 'up\n') throw new Error(`The ${image.name ?? image} host did not start`)
  const pid = Number(readFileSync(`/proc/${holder.pid}/task/${holder.pid}/children`, 'utf8'))

  // The FreeBSD stand-in keeps one for the tests alone.
  const bash = image === 'freebsd' ? '/opt/linux/bash' : 'bash'
  const text = async (stream) => String(await buffer(stream))

  const host = {
    /** Of the host's first process, as the machine numbers it. */
    pid,
    /** The program and arguments that run a shell script on the host, for clients that start their own process. */
    command: (script) => ({
      command: 'nsenter',
      args: ['-t', `${pid}`, '-m', '-n', '-p', '-u', '-i', '-r', 'env', '-C', ROOT, bash, '--norc', '-c', script],
      env: HOST_ENV,
    }),
    spawn(script) {
      const { command, args, env } = host.command(script)
      return spawn(command, args, { env })
    },
    /** Resolves with `{ code, stdout, stderr }`, whatever the exit code. */
    async run(script, input = '') {
      const child = host.spawn(script)
      child.stdin.on('error', () => {}).end(input)
      const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')])
      return { code, stdout, stderr }
    },
    /** Resolves with stdout less its last newline, and throws if any command of the script fails. */
    async sh(script, input = '') {
      const { code, stdout, stderr } = await host.run(`set -eo pipefail\n${script}`, input)
      if (code !== 0) throw new Error(`Exit ${code} from: ${script}\n${stdout}${stderr}`)
      return stdout.replace(/\n$/, '')
    },
    read: async (path) => await host.sh(`cat '${path}' && echo`),
    write: (path, content, mode = '') =>
      host.sh(`mkdir -p "$(dirname '${path}')" && cat >'${path}'${mode && ` && chmod ${mode} '${path}'`}`, content),
    /** Runs SQL as the superuser. Rows come one a line, with `|` between the columns. */
    sql: (query, database = 'mother_hive') =>
      host.sh(`cd / && runuser -u postgres -- psql -XAtq -v ON_ERROR_STOP=1 -d ${database}`, query),
    async stop() {
      holder.stdin.end()
      await ended
    },
  }
  return host
}
