// The states that a throwaway host can start from. Each is built once, and cached until what went into it changes.
import { execFileSync, spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url)).replace(/\/$/, '')
export const THROWAWAY_HOST = join(ROOT, 'test/host/throwaway-host')
export const CACHE = join(realpathSync(join(ROOT, 'node_modules')), '.cache/colibri-bridge')
export const HOST_ENV = {
  PATH: `/usr/local/sbin:/usr/local/bin:${dirname(process.execPath)}:/usr/sbin:/usr/bin:/sbin:/bin`,
  HOME: '/root',
  LANG: 'C.UTF-8',
}

// pg_ctl, because Debian's own wrapper sleeps for two seconds after the server is up.
export const START_POSTGRES = `(cd / && install -d -m 2775 -o postgres -g postgres /run/postgresql &&
  v=$(ls /etc/postgresql | tail -1) && runuser -u postgres -- \
  /usr/lib/postgresql/$v/bin/pg_ctl start -sw -D /var/lib/postgresql/$v/main \
  -l /var/log/postgresql/postgresql-$v-main.log -o "-c config_file=/etc/postgresql/$v/main/postgresql.conf")`
export const STOP_POSTGRES = 'service postgresql stop >/dev/null'
export const START_SERVICES = `mkdir -p /run/sshd && /usr/sbin/sshd && ${START_POSTGRES}`
const APT = `apt-get -qy -o Dir::State::Lists=${CACHE}/lists -o Dir::Cache=${CACHE}/apt -o APT::Sandbox::User=root`
const TOOLS = 'openssh-client sudo jq socat mtools dosfstools fdisk nftables iproute2 procps git time'
const SERVERS = 'openssh-server postgresql'

const CONDA_POSTGRES = `${CACHE}/newest-postgres`

const RECIPES = {
  // A fresh Debian host. apt finds the servers in the cache, as it would on a mirror.
  bare: {
    packages: TOOLS,
    download: () => `--reinstall ${SERVERS} ${installedPostgresPackages()}`,
    script: `
      printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
      echo 'Dir::State::Lists "${CACHE}/lists"; Dir::Cache "${CACHE}/apt";' >/etc/apt/apt.conf.d/zz-test-cache
      rm -rf /etc/postgresql /var/lib/postgresql
      ${APT} purge openssh-server postgresql-common`,
  },
  // sshd and PostgreSQL are installed, and stopped.
  servers: {
    parent: 'bare',
    script: `${APT} install --no-install-recommends ${SERVERS}`,
  },
  // The same, with conda-forge's newest PostgreSQL in the place of Debian's.
  'newest-servers': {
    parent: 'servers',
    fetch: `[ -e ${CONDA_POSTGRES}/bin/postgres ] || micromamba create -qy -r ${CACHE}/conda -p ${CONDA_POSTGRES} --relocate-prefix /opt/postgres -c conda-forge --override-channels postgresql`,
    script: `
      pg_dropcluster $(ls /etc/postgresql) main && rm -rf /usr/lib/postgresql/* /etc/postgresql/*
      cp -a ${CONDA_POSTGRES} /opt/postgres && chmod -R a+rX /opt/postgres
      v=$(/opt/postgres/bin/postgres --version | grep -oE '[0-9]+' | head -1) && ln -s /opt/postgres /usr/lib/postgresql/$v
      pg_createcluster $v main -o unix_socket_directories=/var/run/postgresql,/tmp -- --no-sync`,
  },
  freebsd: { parent: 'servers', inputs: ['test/freebsd'], script: 'test/freebsd/convert' },
  // Provisioned, with its seed in /root/seed.
  mother: {
    parent: 'servers',
    inputs: ['dist', 'templates'],
    script: `${START_SERVICES} && ${ROOT}/dist/cli/colibri-bridge.js mother --yes --seed /root/seed --address 127.0.0.1 && ${STOP_POSTGRES}`,
  },
  // Set up by the shell tooling that the kit replaces.
  'old-mother': {
    parent: 'servers',
    inputs: ['test/baseline'],
    script: `${START_SERVICES} && mkdir -p /var/db && test/baseline/setup-mother.sh && ${STOP_POSTGRES}`,
  },
  // For the benchmark.
  ansible: { parent: 'servers', packages: 'ansible python3-psycopg2 acl', script: ':' },
  browser: { parent: 'servers', packages: 'chromium fonts-dejavu-core', script: ':' },
}

export function canMakeHosts() {
  return spawnSync(THROWAWAY_HOST, ['true'], { cwd: ROOT }).status === 0
}

export const canGetNewestPostgres = () => spawnSync('micromamba', ['--version']).status === 0

/** Returns the image's folder, and builds it first if need be. With POSTGRES=newest, every host has that PostgreSQL. */
export function ensureImage(name) {
  return buildImage(name === 'servers' && process.env.POSTGRES === 'newest' ? 'newest-servers' : name)
}

function buildImage(name) {
  const { parent, packages, download, fetch, inputs = [], script } = RECIPES[name]
  const from = parent && (name === 'newest-servers' ? buildImage : ensureImage)(parent)
  const key = createHash('sha256').update(`${from} ${packages} ${script} ${statSync('/var/lib/dpkg/status').mtimeMs}`)
  for (const file of inputs.flatMap(filesBelow)) key.update(readFileSync(file))
  const image = join(CACHE, `images/${name}-${key.digest('hex').slice(0, 12)}`)
  if (existsSync(image)) return image

  for (const folder of ['images', 'lists/partial', 'apt/archives/partial']) {
    mkdirSync(join(CACHE, folder), { recursive: true, mode: 0o700 })
  }
  const install = packages ? `install --no-install-recommends ${packages}` : undefined
  const wanted = install ? [install, ...(download ? [`install ${download()}`] : [])] : []
  const fetches = [install && `${APT} update || :`, ...wanted.map((words) => `${APT} --download-only ${words}`), fetch]
  // The machine fetches, into the cache, because a throwaway host has no network.
  quietly('flock', [join(CACHE, 'lock'), 'sh', '-ec', fetches.filter(Boolean).join('\n')], process.env)
  // Some images empty apt's cache after each install, and the next install needs it.
  const whole = ['rm -f /etc/apt/apt.conf.d/docker-clean', script, install && `${APT} ${install}`].filter(Boolean)
  const build = [
    THROWAWAY_HOST,
    ...(from ? ['--from', from] : []),
    '--save',
    `${image}.new`,
    'bash',
    '-ec',
    whole.join('\n'),
  ]
  // Of the test files that want the image at once, one builds it.
  const once = '[ ! -e "$0" ] || exit 0; rm -rf "$0.new"; "$@"; rm -rf "$0.new$CACHE"; mv "$0.new" "$0"'
  const env = { ...HOST_ENV, CACHE, DEBIAN_FRONTEND: 'noninteractive' }
  quietly('flock', [join(CACHE, `${name}.lock`), 'sh', '-ec', once, image, ...build], env)
  return image
}

function installedPostgresPackages() {
  const selections = execFileSync('dpkg', ['--get-selections'], { encoding: 'utf8' })
  return selections.match(/^postgresql-(common|\d+)(?=\s+install$)/gm)?.join(' ') ?? ''
}

function filesBelow(folder) {
  const paths = readdirSync(join(ROOT, folder), { recursive: true }).map((path) => join(ROOT, folder, path))
  return paths.filter((path) => statSync(path).isFile()).sort()
}

/** Each build of the kit leaves a mother behind. Old ones go, but not those that another run may be using. */
export function dropStaleImages() {
  const folder = join(CACHE, 'images')
  for (const entry of existsSync(folder) ? readdirSync(folder) : []) {
    const isStale = entry.startsWith('mother-') && Date.now() - statSync(join(folder, entry)).ctimeMs > 3_600_000
    if (isStale) rmSync(join(folder, entry), { recursive: true, force: true })
  }
}

function quietly(program, args, env) {
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: ROOT, env, encoding: 'utf8', maxBuffer: 1e8 })
  if (status !== 0) throw new Error(`Could not build a host image:\n${stdout.slice(-3000)}${stderr.slice(-3000)}`)
}
