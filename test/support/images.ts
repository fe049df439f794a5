// The states that a throwaway host can start from. Each is built once, and cached until what went into it changes.
import { spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url)).replace(/\/$/, '')
export const THROWAWAY_HOST = join(ROOT, 'test/support/throwaway-host')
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
/** What hosts are a copy of: `machine`, or `debian13` for a minimal Debian 13 with its own Node. */
export const SYSTEM = process.env.SYSTEM ?? 'machine'
if (!['machine', 'debian13'].includes(SYSTEM)) throw new Error('SYSTEM must be machine or debian13')

/** Every program that a test runs on a host is named here, unless Debian calls it essential. */
const TOOLS = `openssh-client sudo jq socat mtools dosfstools fdisk nftables iproute2 procps git time
  openssl xz-utils zstd bzip2 unzip zip e2fsprogs systemd`.replace(/\s+/g, ' ')
const SERVERS = 'openssh-server postgresql'

const CONDA_POSTGRES = `${CACHE}/newest-postgres`

/**
 * `packages` are installed after `script` has run. `download` names more for apt's cache, and `fetch` runs on the machine
 * beforehand. Scripts find apt's command line in $APT. The image is built anew when a file below `inputs` changes.
 */
const RECIPES = {
  // A fresh Debian host. apt finds the servers in the cache, as it would on a mirror.
  bare: {
    packages: TOOLS,
    download: `--reinstall ${SERVERS} $(dpkg --root="$TREE" --get-selections | grep -oP '^postgresql-(common|\\d+)(?=\\s+install$)')`,
    script: `
      printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
      echo 'Dir::State::Lists "'$APT_CACHE'/lists"; Dir::Cache "'$APT_CACHE'";' >/etc/apt/apt.conf.d/zz-test-cache
      rm -rf /etc/postgresql /var/lib/postgresql
      $APT purge openssh-server postgresql-common`,
  },
  // sshd and PostgreSQL are installed, and stopped. Dropbear comes without its service.
  servers: {
    parent: 'bare',
    packages: 'dropbear-bin',
    script: `$APT install --no-install-recommends ${SERVERS}`,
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
  freebsd: { parent: 'servers', inputs: ['test/support/freebsd'], script: 'test/support/freebsd/convert' },
  // Provisioned, with its seed in /root/seed.
  mother: {
    parent: 'servers',
    inputs: ['dist', 'templates'],
    script: `${START_SERVICES} && ${ROOT}/dist/cli/colibri-bridge.js mother --yes --seed /root/seed --address 127.0.0.1 && ${STOP_POSTGRES}`,
  },
  // Set up by the shell tooling that the kit replaces.
  'old-mother': {
    parent: 'servers',
    inputs: ['test/bench/peers'],
    script: `${START_SERVICES} && mkdir -p /var/db && test/bench/peers/setup-mother.sh && ${STOP_POSTGRES}`,
  },
  // For the benchmark.
  ansible: { parent: 'servers', packages: 'ansible python3-psycopg2 acl' },
  browser: { parent: 'servers', packages: 'chromium fonts-dejavu-core' },
}

export function canMakeHosts() {
  return spawnSync(THROWAWAY_HOST, ['true'], { cwd: ROOT }).status === 0
}

export const canGetNewestPostgres = () => spawnSync('micromamba', ['--version']).status === 0

/**
 * Gives the flags that start a throwaway host from an image, and builds that first if need be. `image` names one of
 * RECIPES, or is a recipe with a `name`. With POSTGRES=newest, every host has that PostgreSQL.
 */
export function imageFlags(image, system = SYSTEM) {
  const tree = system === 'machine' ? '/' : debianTree('nodejs npm')
  return ['--root', tree, '--from', ensureImage(image, tree)]
}

function ensureImage(image, tree) {
  return buildImage(image === 'servers' && process.env.POSTGRES === 'newest' ? 'newest-servers' : image, tree)
}

function buildImage(recipe, tree) {
  const { name = recipe, parent, packages, download, fetch, inputs = [], script = ':' } = RECIPES[recipe] ?? recipe
  const from = parent && (name === 'newest-servers' ? buildImage : ensureImage)(parent, tree)
  const key = createHash('sha256').update(`${from} ${packages} ${download} ${script}`)
  key.update(`${tree} ${statSync(join(tree, 'var/lib/dpkg/status')).mtimeMs}`)
  for (const file of inputs.flatMap(filesBelow)) key.update(readFileSync(file))
  const image = join(CACHE, `images/${name}-${key.digest('hex').slice(0, 12)}`)
  if (existsSync(image)) return image

  const install = packages && `install --no-install-recommends ${packages}`
  // The machine fetches, into the cache, because a throwaway host has no network.
  fetchPackages(tree, [install, download && `install --no-install-recommends ${download}`].filter(Boolean), fetch)
  // Some images empty apt's cache after each install, and the next install needs it.
  const whole = ['rm -f /etc/apt/apt.conf.d/docker-clean', script, install && `$APT ${install}`].filter(Boolean)
  const host = [THROWAWAY_HOST, '--root', tree, ...(from ? ['--from', from] : []), '--save', `${image}.new`]
  const env = { ...HOST_ENV, ...aptVariables(tree), DEBIAN_FRONTEND: 'noninteractive' }
  buildOnce(image, [...host, 'bash', '-ec', whole.join('\n')], env)
  return image
}

function aptVariables(tree) {
  const cache = join(CACHE, tree === '/' ? 'apt-machine' : 'apt-debian13')
  for (const folder of ['lists/partial', 'archives/partial']) mkdirSync(join(cache, folder), { recursive: true })
  const apt = `apt-get -qy -o Dir::State::Lists=${cache}/lists -o Dir::Cache=${cache} -o APT::Sandbox::User=root`
  return { APT: apt, APT_CACHE: cache, TREE: tree }
}

/** Downloads what these apt-get commands would install on `tree`. */
function fetchPackages(tree, commands, script = '') {
  const apt = '$APT -o Dir=$TREE -o Dir::State::status=$TREE/var/lib/dpkg/status -o Debug::NoLocking=1'
  const downloads = commands.map((words) => `${apt} --download-only ${words}`)
  const lines = [...(downloads.length > 0 ? [`${apt} update || :`] : []), ...downloads, script]
  quietly('flock', [join(CACHE, 'lock'), 'sh', '-ec', lines.join('\n')], { ...process.env, ...aptVariables(tree) })
}

/** The folder of a minimal Debian 13 with these packages, from the mirror that the machine uses. */
export function debianTree(packages) {
  const tree = join(CACHE, `images/debian13-${createHash('sha256').update(packages).digest('hex').slice(0, 12)}`)
  if (existsSync(tree)) return tree
  // Unpacked into the cache, so that nothing is installed on the machine.
  const tools = join(CACHE, 'mmdebstrap')
  const unpack = `$APT update || :; mkdir -p ${tools} && cd ${tools} && $APT download mmdebstrap && dpkg -x mmdebstrap_*.deb .`
  fetchPackages('/', [], `[ -e ${tools}/usr/bin/mmdebstrap ] || { ${unpack}; }`)
  const mirror = `$($APT indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -1)`
  const bootstrap = `unshare --mount ${tools}/usr/bin/mmdebstrap --variant=minbase --include='${packages}' trixie ${tree}.new ${mirror}`
  buildOnce(tree, ['sh', '-ec', bootstrap], { ...process.env, PATH: HOST_ENV.PATH, ...aptVariables('/') })
  return tree
}

/** `command` fills `folder`.new. Of the test files that want the folder at once, one runs it. */
export function buildOnce(folder, command, env) {
  mkdirSync(dirname(folder), { recursive: true, mode: 0o700 })
  const once = '[ ! -e "$0" ] || exit 0; rm -rf "$0.new"; "$@"; rm -rf "$0.new$CACHE"; mv "$0.new" "$0"'
  quietly('flock', [`${folder}.lock`, 'sh', '-ec', once, folder, ...command], { ...env, CACHE })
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
