// What the Linux and FreeBSD back ends both offer.

export type Server = 'sshd' | 'postgresql'

export const NO_LOGIN_SHELL = '/usr/sbin/nologin'

export const SUPPORTED_SYSTEMS =
  'Debian, Ubuntu and FreeBSD are supported. Another Linux needs getent, flock, useradd and usermod, and a mother needs sshd and PostgreSQL running.'

export interface Cluster {
  /** What `--cluster` calls it. */
  name: string
  socketDir: string
  port: number
  /** Undefined for one that the system does not manage. */
  dataDir?: string
  running: boolean
  start(): Promise<unknown>
}

export interface Installation {
  packageName: string
  apply(): Promise<unknown>
}

/** All that differs between operating systems. */
export interface System {
  /** The programs behind the methods for accounts. */
  accountTools: Record<'create' | 'change' | 'remove', string>
  createAccount(name: string, home: string): Promise<unknown>
  changeAccount(name: string, field: 'shell' | 'home', value: string): Promise<unknown>
  /** Why sshd may refuse the account whatever its key. Only root can tell. */
  accountLock(name: string): 'locked' | 'expired' | undefined
  /** Lets keys in, and no password. */
  unlockAccount(name: string): Promise<unknown>
  /** Leaves its files. */
  removeAccount(name: string): Promise<unknown>

  isInstalled(server: Server): Promise<boolean>
  /** Only reads, and throws where this host can't install the server. Applying it removes no package. */
  installation(server: Server): Promise<Installation>
  /** The sshd that this host runs. `program` is a full path, and undefined while there is none. */
  sshd(): { program?: string; configFile: string }
  /** Where the service manager listens in sshd's place, as `host:port`. sshd's own Port and ListenAddress don't count then. */
  sshdSockets(): Promise<string[]>
  isSshdRunning(port: number): Promise<boolean>
  /** Now, and at each boot. */
  startSshd(): Promise<unknown>
  /** These three are for the operator to paste. */
  sshdTestCommand(): string
  sshdReloadCommand(): string
  postgresRestartCommand(): string
  clusters(): Promise<Cluster[]>
  /** With peer authentication, never trust. */
  createCluster(): Promise<unknown>
}
