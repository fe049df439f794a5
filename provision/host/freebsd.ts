import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { readBridgeConfig } from '../../runtime/bridge/config.ts'
import { fact } from '../engine/facts.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { Cluster, System } from './backend.ts'
import { NO_LOGIN_SHELL } from './backend.ts'
import { RC_DIR } from './services.ts'
import { look, run, shell, shellSync } from './shell.ts'

const DEFAULT_POSTGRES = 'postgresql17'
const POSTGRES_HOME = '/var/db/postgres'
const INITDB_FLAGS = '--encoding=utf-8 --lc-collate=C --auth-local=peer --auth-host=scram-sha-256'
const BASE_SSHD = { service: 'sshd', program: '/usr/sbin/sshd', configFile: '/etc/ssh/sshd_config' }
const PORTS_SSHD = { service: 'openssh', program: '/usr/local/sbin/sshd', configFile: '/usr/local/etc/ssh/sshd_config' }
const SYSRC_TIMEOUT_MS = 30_000

export const freebsd: System = {
  accountTools: { create: 'pw', change: 'pw', remove: 'pw' },
  async createAccount(name, home) {
    if (!(await look`getent group ${name}`).ok) await run`pw groupadd -n ${name}`
    await run`pw useradd -n ${name} -g ${name} -d ${home} -s ${NO_LOGIN_SHELL} -h -`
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

  isInstalled: async (server) => existsSync(server === 'sshd' ? sshdInUse().program : `${RC_DIR}/postgresql`),
  async installation(server) {
    const packageName = server === 'sshd' ? 'FreeBSD-ssh' : await postgresPackage()
    return { packageName, apply: () => pkgInstall(packageName) }
  },
  sshd() {
    const { program, configFile } = sshdInUse()
    return { program: existsSync(program) ? program : undefined, configFile }
  },
  sshdSockets: async () => [],
  isSshdRunning: () => isServiceRunning(sshdInUse().service),
  startSshd: () => enableAndStart(sshdInUse().service),
  sshdTestCommand: () => `${sshdInUse().program} -t`,
  sshdReloadCommand: () => `service ${sshdInUse().service} onereload`,
  postgresRestartCommand() {
    // Without a profile's name, every profile would be restarted.
    return ['service postgresql onerestart', ...hiveProfile()].join(' ')
  },
  async clusters() {
    const found = await Promise.all(postgresProfiles().map(clusterOf))
    return found.filter((cluster) => cluster !== undefined)
  },
  async createCluster() {
    const [profile = []] = postgresProfiles()
    await run`sysrc -s postgresql ${`${variableOf('postgresql', profile, 'initdb_flags')}=${INITDB_FLAGS}`}`
    await run`service postgresql oneinitdb ${profile}`
  },
}

function secretsOf(name: string): { password: string; expiry: number } {
  const entries = readFileSync('/etc/master.passwd', 'utf8').split('\n')
  const [, password = '', , , , , expiry] = entries.find((line) => line.startsWith(`${name}:`))?.split(':') ?? []
  return { password, expiry: Number(expiry) }
}

/** The last word of a `service` command: a profile's name, or nothing for a service without profiles. */
type Profile = [name: string] | []

const variableOf = (service: string, profile: Profile, setting: string): string =>
  [service, ...profile, setting].join('_')

/** Empty if it is not set. Without -s, sysrc would miss rc.conf.d. */
const rcVariable = fact((service: string, name: string): string => {
  const { ok, signal, stdout } = shellSync({ timeout: SYSRC_TIMEOUT_MS })`sysrc -s ${service} -n ${name}`
  if (signal) throw new Error(`sysrc gave no value for ${name}`)
  return ok ? stdout.trim() : ''
})

/** Plain `status` exits 0 for a service that is not enabled. */
async function isServiceRunning(service: string, profile: Profile = []): Promise<boolean> {
  return (await look`service ${service} onestatus ${profile}`).ok
}

async function enableAndStart(service: string, profile: Profile = []): Promise<void> {
  await run`sysrc -s ${service} ${`${variableOf(service, profile, 'enable')}=yes`}`
  await run`service ${service} start ${profile}`
}

/** `service` can't tell which of the two runs, because they share a pid file and a process name. */
function sshdInUse(): typeof BASE_SSHD {
  const installed = [BASE_SSHD, PORTS_SSHD].filter(({ program }) => existsSync(program))
  const isEnabled = ({ service }: typeof BASE_SSHD): boolean =>
    /^(yes|true|on|1)$/i.test(rcVariable(service, `${service}_enable`))
  return (installed.length > 1 && installed.find(isEnabled)) || installed[0] || BASE_SSHD
}

/** The majors conflict, so the server must be that of an installed client. */
async function postgresPackage(): Promise<string> {
  const { stdout } = await look`pkg query %n`
  return `${/^(postgresql\d+)-client$/m.exec(stdout)?.[1] ?? DEFAULT_POSTGRES}-server`
}

/** pkg settles a conflict by removing packages, and has no flag against that. So its plan is read first. */
async function pkgInstall(packageName: string): Promise<void> {
  const install = ['env', 'ASSUME_ALWAYS_YES=yes', 'pkg', 'install']
  // Otherwise pkg might upgrade itself in the last command, and the new one might plan differently.
  await run`${install} -y pkg`
  // It finds conflicts only between packages that it has fetched.
  await run`${install} -y -F ${packageName}`
  // The exit code of a dry run differs between releases.
  const { stdout: plan, stderr } = await shell()`${install} -U -n ${packageName}`
  const removals = /to be REMOVED:\n((?:\t.*\n)*)/.exec(plan)
  const remedy = { advice: 'See what pkg would do, and decide yourself:', command: `pkg install ${packageName}` }
  if (removals) {
    const names = removals[1]?.match(/(?<=^\t)[^\s:]+/gm) ?? []
    throw new Obstacle(`installing ${packageName} would remove ${names.join(', ')}`, remedy)
  }
  if (!plan.includes(`\t${packageName}`))
    throw new Obstacle(`pkg does not plan to install ${packageName}: ${(stderr || plan).trim()}`, remedy)
  await run`${install} -U -y ${packageName}`
}

function postgresProfiles(): Profile[] {
  const names = rcVariable('postgresql', 'postgresql_profiles').match(/\S+/g)
  return names?.map((name) => [name]) ?? [[]]
}

const postgresSetting = (profile: Profile, setting: string): string =>
  rcVariable('postgresql', variableOf('postgresql', profile, setting))

/** What a server noted when it started. */
function pidFileIn(dataDir: string): { port: number; socketDir?: string } {
  const [, , , port, socketDir] = readFileSync(`${dataDir}/postmaster.pid`, 'utf8').split('\n')
  return { port: Number(port), socketDir }
}

function hiveProfile(): Profile {
  const servesHive = (profile: Profile): boolean => {
    try {
      return pidFileIn(postgresSetting(profile, 'data')).port === readBridgeConfig().port
    } catch {
      // It is stopped, or this host is not a mother yet.
      return false
    }
  }
  return postgresProfiles().find(servesHive) ?? []
}

async function clusterOf(profile: Profile): Promise<Cluster | undefined> {
  let dataDir = postgresSetting(profile, 'data')
  if (!dataDir && profile.length === 0) {
    const major = /(\d+)\.\d+/.exec((await look`/usr/local/bin/postgres --version`).stdout)?.[1]
    dataDir = `${POSTGRES_HOME}/data${major}`
  }
  // Listing it fails for an account that may not look, which must not pass for "no cluster".
  if (!existsSync(dataDir) || !readdirSync(dataDir).includes('PG_VERSION')) return undefined
  const running = await isServiceRunning('postgresql', profile)
  const { port, socketDir } = running ? pidFileIn(dataDir) : { port: await configuredPort(profile, dataDir) }
  return {
    name: profile[0] ?? dataDir,
    socketDir: socketDir || '/tmp',
    port,
    dataDir,
    running,
    start: () => enableAndStart('postgresql', profile),
  }
}

/** The port that a stopped cluster would take. A flag of the rc script wins over postgresql.conf. */
async function configuredPort(profile: Profile, dataDir: string): Promise<number> {
  const flags = postgresSetting(profile, 'flags') || postgresSetting([], 'flags')
  const flagged = /(?:-p *|\bport=)(\d+)/.exec(flags)?.[1]
  return Number(flagged ?? (await look`/usr/local/bin/postgres -C port -D ${dataDir}`).stdout) || 5432
}
