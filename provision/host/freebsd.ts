import { constants, existsSync, open, readdirSync, readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { findProgram, look, run } from './shell.ts'
import type { Cluster, System } from './system.ts'

const POSTGRES_PACKAGE = 'postgresql17-server'
const POSTGRES_HOME = '/var/db/postgres'
const INITDB_FLAGS = '--encoding=utf-8 --lc-collate=C --auth-local=peer --auth-host=scram-sha-256'
/** From <fcntl.h>. Node does not export it. */
const O_EXLOCK = 0x20

export const freebsd: System = {
  name: 'freebsd',
  noLoginShell: '/usr/sbin/nologin',

  async createAccount(name, home) {
    if (!(await look`getent group ${name}`).ok) await run`pw groupadd -n ${name}`
    await run`pw useradd -n ${name} -g ${name} -d ${home} -s ${freebsd.noLoginShell} -h -`
  },
  changeAccount: (name, field, value) => run`pw usermod -n ${name} ${field === 'shell' ? '-s' : '-d'} ${value}`,
  accountLock(name) {
    const { password, expiry } = secretsOf(name)
    if (expiry > 0 && expiry * 1000 <= Date.now()) return 'expired'
    return password.startsWith('*LOCKED*') ? 'locked' : undefined
  },
  async unlockAccount(name) {
    // Unlocking an account that is not locked is an error, and -h leaves a lock in place.
    if (secretsOf(name).password.startsWith('*LOCKED*')) await run`pw unlock ${name}`
    await run`pw usermod -n ${name} -e 0 -h -`
  },
  removeAccount: (name) => run`pw userdel -n ${name}`,

  isInstalled: async (server) =>
    server === 'sshd' ? findProgram('sshd') !== undefined : existsSync('/usr/local/etc/rc.d/postgresql'),
  install: (server) =>
    run`env ASSUME_ALWAYS_YES=yes pkg install -y ${server === 'sshd' ? 'FreeBSD-ssh' : POSTGRES_PACKAGE}`,
  isSshdRunning: () => isServiceRunning('sshd'),
  startSshd: () => enableAndStart('sshd'),
  sshdReloadCommand: () => 'service sshd reload',
  postgresRestartCommand: 'service postgresql restart',
  async clusters() {
    const dataDir = await postgresDataDir()
    return dataDir ? [await clusterIn(dataDir)] : []
  },
  async createCluster() {
    await run`sysrc postgresql_enable=yes ${`postgresql_initdb_flags=${INITDB_FLAGS}`}`
    await run`service postgresql initdb`
  },

  lockFile: (path) => promisify(open)(path, constants.O_WRONLY | constants.O_CREAT | O_EXLOCK, 0o600),
}

function secretsOf(name: string): { password: string; expiry: number } {
  const entries = readFileSync('/etc/master.passwd', 'utf8').split('\n')
  const [, password = '', , , , , expiry] = entries.find((line) => line.startsWith(`${name}:`))?.split(':') ?? []
  return { password, expiry: Number(expiry) }
}

/** Plain `status` exits 0 for a service that is not enabled. */
async function isServiceRunning(service: string): Promise<boolean> {
  return (await look`service ${service} onestatus`).ok
}

async function enableAndStart(service: string): Promise<void> {
  await run`sysrc ${`${service}_enable=yes`}`
  await run`service ${service} start`
}

/** The one that rc.d manages: set in rc.conf, or named after the installed version. */
async function postgresDataDir(): Promise<string | undefined> {
  const configured = await look`sysrc -n postgresql_data`
  const major = /(\d+)\.\d+/.exec((await look`/usr/local/bin/postgres --version`).stdout)?.[1]
  const dataDir = configured.ok ? configured.stdout.trim() : `${POSTGRES_HOME}/data${major}`
  return existsSync(dataDir) && readdirSync(dataDir).includes('PG_VERSION') ? dataDir : undefined
}

async function clusterIn(dataDir: string): Promise<Cluster> {
  const running = await isServiceRunning('postgresql')
  const [, , , port, socketDir] = running ? readFileSync(`${dataDir}/postmaster.pid`, 'utf8').split('\n') : []
  return {
    name: dataDir,
    socketDir: socketDir || '/tmp',
    port: Number(port ?? 5432),
    running,
    start: () => enableAndStart('postgresql'),
  }
}
