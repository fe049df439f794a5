import { existsSync, readFileSync } from 'node:fs'
import { namesIn } from '../../runtime/shared/files.ts'
import { findProgram } from '../../runtime/shared/system.ts'
import { fact } from '../engine/facts.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { Cluster, Server, System } from './backend.ts'
import { NO_LOGIN_SHELL, SUPPORTED_SYSTEMS } from './backend.ts'
import { runsSystemd } from './services.ts'
import { look, run } from './shell.ts'

const PACKAGES: Record<Server, string> = { sshd: 'openssh-server', postgresql: 'postgresql' }
const SOCKET_DIR = '/var/run/postgresql'
const SECONDS_A_DAY = 86_400
const PRIVSEP_DIR = '/run/sshd'

const sshdUnit = (): string => (existsSync('/lib/systemd/system/ssh.service') ? 'ssh' : 'sshd')

export const linux: System = {
  accountTools: { create: 'useradd', change: 'usermod', remove: 'userdel' },
  async createAccount(name, home) {
    const group = (await look`getent group ${name}`).ok ? ['--gid', name] : ['--user-group']
    await run`useradd --system ${group} --no-create-home --home-dir ${home} --shell ${NO_LOGIN_SHELL} --password '*' ${name}`
  },
  changeAccount: (name, field, value) => run`usermod ${`--${field}`} ${value} ${name}`,
  accountLock(name) {
    const entries = readFileSync('/etc/shadow', 'utf8').split('\n')
    const [, password = '!', changedDay, , maxAge, , , expiryDay] =
      entries.find((line) => line.startsWith(`${name}:`))?.split(':') ?? []
    const today = Date.now() / 1000 / SECONDS_A_DAY
    // PAM wants an aged password changed before any command runs, also after a login by key.
    const aged = changedDay === '0' || (changedDay && maxAge && Number(changedDay) + Number(maxAge) + 1 <= today)
    if (aged || (expiryDay && Number(expiryDay) <= today)) return 'expired'
    return password.startsWith('!') ? 'locked' : undefined
  },
  unlockAccount: (name) => run`usermod --password '*' --expiredate '' ${name}`,
  removeAccount: (name) => run`userdel --force ${name}`,

  async isInstalled(server) {
    if (findProgram('dpkg')) {
      const { stdout } = await look`dpkg -s ${server === 'sshd' ? PACKAGES.sshd : 'postgresql-common'}`
      // An interrupted installation leaves programs without their configuration.
      if (/^Status: .* (half-\w+|unpacked)$/m.test(stdout)) return false
    }
    if (server === 'sshd') return findProgram('sshd') !== undefined
    return namesIn('/usr/lib/postgresql').some((version) => existsSync(`/usr/lib/postgresql/${version}/bin/postgres`))
  },
  async installation(server) {
    if (!findProgram('apt-get')) {
      throw new Obstacle(`${server} is missing, and this host has no apt-get`, {
        advice: `Install and start ${server}, then run this again. ${SUPPORTED_SYSTEMS}`,
      })
    }
    return { packageName: PACKAGES[server], apply: () => aptInstall(PACKAGES[server]) }
  },
  sshd() {
    const program = findProgram('sshd')
    const local = '/usr/local/etc/ssh/sshd_config'
    return {
      program,
      configFile: program?.startsWith('/usr/local/') && existsSync(local) ? local : '/etc/ssh/sshd_config',
    }
  },
  sshdSockets: fact(async () => {
    if (!runsSystemd()) return []
    const { stdout } = await look`systemctl show ${sshdUnit()}.socket --property=ActiveState,BindIPv6Only,Listen`
    if (!/^ActiveState=active$/m.test(stdout)) return []
    const takesIPv4 = !/^BindIPv6Only=ipv6-only$/m.test(stdout)
    return [...stdout.matchAll(/^Listen=(\S+):(\d+) \(Stream\)$/gm)].flatMap(([, host, port]) =>
      host === '[::]' && takesIPv4 ? [`0.0.0.0:${port}`, `${host}:${port}`] : `${host}:${port}`,
    )
  }),
  async isSshdRunning(port) {
    // Connecting to find out would count against this host in sshd's penalties.
    const listener = new RegExp(`^ *\\d+: \\w+:${port.toString(16).padStart(4, '0')} \\S+ 0A `, 'im')
    return ['/proc/net/tcp', '/proc/net/tcp6'].some(
      (table) => existsSync(table) && listener.test(readFileSync(table, 'utf8')),
    )
  },
  async startSshd() {
    if (!runsSystemd()) return run`service ssh start`
    const socket = `${sshdUnit()}.socket`
    return run`systemctl enable --now ${(await look`systemctl is-enabled ${socket}`).ok ? socket : sshdUnit()}`
  },
  // Behind a socket unit, there is neither that folder nor a process to reload before the first connection.
  sshdTestCommand: () =>
    sshdUnit() === 'ssh' && !existsSync(PRIVSEP_DIR) ? `mkdir -p -m 755 ${PRIVSEP_DIR} && sshd -t` : 'sshd -t',
  sshdReloadCommand: () => (runsSystemd() ? `systemctl try-reload-or-restart ${sshdUnit()}` : 'service ssh reload'),
  postgresRestartCommand: () => 'service postgresql restart',
  async clusters() {
    const managed = findProgram('pg_lsclusters') ? await debianClusters() : []
    const others = namesIn(SOCKET_DIR)
      .map((name) => Number(/^\.s\.PGSQL\.(\d+)$/.exec(name)?.[1]))
      .filter((port) => port && !managed.some((cluster) => cluster.port === port))
    const start = async (): Promise<void> => {}
    return [
      ...managed,
      ...others.map((port) => ({ name: `${port}`, socketDir: SOCKET_DIR, port, running: true, start })),
    ]
  },
  async createCluster() {
    const newest = Math.max(
      ...namesIn('/usr/lib/postgresql')
        .filter((v) => existsSync(`/usr/lib/postgresql/${v}/bin/initdb`))
        .map(Number),
    )
    await run`pg_createcluster ${newest} main -- --auth-local=peer --auth-host=scram-sha-256`
  },
}

async function aptInstall(packageName: string): Promise<void> {
  await run`env DEBIAN_FRONTEND=noninteractive dpkg --configure --pending`
  const apt = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qy', '-o', 'DPkg::Lock::Timeout=120']
  const install = (): Promise<string> => run`${apt} install --no-remove --no-install-recommends ${packageName}`
  // A fresh image has no package lists, and an old one has stale lists.
  await install().catch(() => run`${apt} update`.then(install))
}

async function debianClusters(): Promise<Cluster[]> {
  const listed: {
    version: string
    cluster: string
    socketdir: string
    port: string
    pgdata: string
    running: number
  }[] = JSON.parse((await look`pg_lsclusters --json`).stdout)
  return listed.map(({ version, cluster, socketdir, port, pgdata, running }) => ({
    name: `${version}/${cluster}`,
    socketDir: socketdir,
    port: Number(port),
    dataDir: pgdata,
    running: Boolean(running),
    start: () => run`pg_ctlcluster ${version} ${cluster} start`,
  }))
}
