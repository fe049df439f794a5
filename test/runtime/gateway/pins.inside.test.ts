import { execFile, execSync, spawnSync } from 'node:child_process'
import {
  chmodSync,
  chownSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import ssh2 from 'ssh2'
import { beforeAll, beforeEach, expect, test } from 'vitest'
import { openPinStore, readPinFile } from '../../../runtime/gateway/pins.ts'
import { HOST_ENV, ROOT } from '../../support/images.ts'
import {
  addUser,
  BUNDLE,
  connectAs,
  fingerprint,
  listen,
  makeKey,
  scratch,
  startGateway,
  startSshd,
  until,
} from './rig.ts'

let keys = null
let sshd = null
let gateway = null
let user = null
let session = null
let name = null

beforeAll(async () => {
  keys = { ed25519: makeKey(), ecdsa: makeKey('-t', 'ecdsa'), rsa: makeKey('-t', 'rsa', '-b', '1024') }
  sshd = await startSshd({ hostKeys: Object.values(keys) })
  user = addUser('ann')
  gateway = await startGateway({ HOST_KEY_STORE_PATH: `${scratch()}/not yet/pins.json` })
  session = await connectAs(gateway, user, sshd)
  name = `127.0.0.1:${sshd.port}`
})

beforeEach(() => rmSync(gateway.store, { force: true }))

const pinOf = (key) => fingerprint(key.publicKey)
const stored = () => JSON.parse(readFileSync(gateway.store, 'utf8'))
const store = (pins) => writeFileSync(gateway.store, JSON.stringify(pins))
const pinsCommand = (...args) =>
  spawnSync(process.execPath, [BUNDLE, 'pins', ...args], {
    env: { HOST_KEY_STORE_PATH: gateway.store },
    encoding: 'utf8',
  })

test('first contacts at the same moment each leave one pin, whatever the case of the name', async () => {
  const hosts = ['127.0.0.1', 'localhost', 'LOCALHOST', '::1', '127.0.0.1']
  const results = await Promise.all(hosts.map((host) => session.run('true', { host })))
  expect(results.map(({ ok }) => ok)).toEqual(hosts.map(() => true))
  const pin = pinOf(keys.ed25519)
  expect(stored()).toEqual({ [name]: pin, [`localhost:${sshd.port}`]: pin, [`::1:${sshd.port}`]: pin })
  expect(readdirSync(dirname(gateway.store))).toEqual(['pins.json'])
})

test('a changed key runs nothing, names both keys, and its command clears the pin at once', async () => {
  const old = pinOf(makeKey())
  store({ [`LocalHost:${sshd.port}`]: old, 'other:22': old })
  const { error } = await session.run('touch ran', { host: 'localhost' })
  expect(error.code).toBe('host_key_mismatch')
  expect(error.message).toContain(old)
  expect(error.message).toContain(pinOf(keys.ed25519))
  expect(existsSync(`${user.home}/ran`)).toBe(false)

  const command = /ssh-mcp (pins forget .*)$/.exec(error.message)[1]
  expect(spawnSync('sh', ['-c', `${process.execPath} ${BUNDLE} ${command}`]).status).toBe(0)
  expect((await session.run('true', { host: 'localhost' })).ok).toBe(true)
  expect(pinsCommand('list').stdout).toBe(`localhost:${sshd.port}  ${pinOf(keys.ed25519)}\nother:22  ${old}\n`)
})

test.each(['rsa', 'ecdsa'])('a host pinned by its %s key, in a file saved on Windows, still connects', async (type) => {
  const text = `\uFEFF{\r\n  "${name}": "${pinOf(keys[type])}"\r\n}`
  writeFileSync(gateway.store, text)
  expect((await session.run('true')).ok).toBe(true)
  expect(readFileSync(gateway.store, 'utf8')).toBe(text)
})

test.each(['', '{"a:22": "SHA256:abc', '[]', '{"a:22": null}'])(
  'the damaged file %j is named, and kept',
  async (text) => {
    writeFileSync(gateway.store, text)
    expect((await session.run('true')).error.message).toContain(`${gateway.store} is damaged`)
    expect((await fetch(new URL('/readyz', gateway.url))).status).toBe(503)
    expect(pinsCommand('forget', 'a')).toMatchObject({ status: 1, stderr: expect.stringContaining('is damaged') })
    expect(readFileSync(gateway.store, 'utf8')).toBe(text)
  },
)

test('a host that shows a key without holding it is not pinned', async () => {
  // OpenSSH will not do this, so ssh2's server stands in.
  const claimed = ssh2.utils.parseKey(keys.ed25519.text)
  claimed.sign = (data) => ssh2.utils.parseKey(user.key.text).sign(data)
  const impostor = new ssh2.Server({ hostKeys: [{ key: claimed }] }, (client) => client.on('error', () => {}))
  const { error } = await session.run('true', { port: await listen(impostor) })
  expect(error).toEqual({
    code: 'connection_failed',
    message: expect.stringContaining('signature verification failed'),
  })
  expect(existsSync(gateway.store)).toBe(false)
})

test('writers that do not know of each other lose no pin, and agree on one key for a host', async () => {
  store({ 'gone:22': 'SHA256:x' })
  const forgetting = promisify(execFile)(process.execPath, [BUNDLE, 'pins', 'forget', 'GONE', '--store', gateway.store])
  const stores = [0, 1, 2].map(() => openPinStore(gateway.store, () => {}))
  const standing = await Promise.all(stores.map((pins, index) => pins.pinFirst('contested:22', `SHA256:${index}`)))
  await Promise.all([
    forgetting,
    ...Array.from({ length: 9 }, (_, n) => stores[n % 3].pinFirst(`h${n}:22`, 'SHA256:x')),
  ])
  expect(standing).toEqual(stores.map(() => stored()['contested:22']))
  expect(Object.keys(stored())).toHaveLength(10)
})

test('a lock that a crash left behind is taken over', async () => {
  mkdirSync(`${gateway.store}.lock`)
  utimesSync(`${gateway.store}.lock`, 0, 0)
  expect((await session.run('true')).ok).toBe(true)
})

test("root's forget keeps the file's owner and mode, and says when there is nothing to forget", () => {
  const path = `${scratch()}/pins.json`
  writeFileSync(path, '{"a:22": "SHA256:x"}', { mode: 0o640 })
  for (const owned of [path, dirname(path)]) chownSync(owned, user.uid, 100)
  expect(pinsCommand('forget', 'a:22', '--store', path).status).toBe(0)
  expect(statSync(path)).toMatchObject({ uid: user.uid, mode: 0o100640 })
  expect(pinsCommand('forget', 'a:22', '--store', path)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not pinned'),
  })
  expect(pinsCommand('forget').status).toBe(2)
})

const PINS = '{"a:22": "SHA256:x", "b:22": "SHA256:y"}'

/** A folder with a pin file, which only its owner can enter. */
function folderOf(uid) {
  const folder = scratch()
  writeFileSync(`${folder}/pins.json`, PINS)
  for (const path of [folder, `${folder}/pins.json`]) chownSync(path, uid, 100)
  return folder
}

function plant(link, target) {
  symlinkSync(target, link)
  lchownSync(link, user.uid, 100)
}

test("root's forget keeps a link to the service's own file, and changes that file", () => {
  const folder = folderOf(user.uid)
  plant(`${folder}/link.json`, 'pins.json')
  expect(pinsCommand('forget', 'a', '--store', `${folder}/link.json`).status).toBe(0)
  expect(lstatSync(`${folder}/link.json`).isSymbolicLink()).toBe(true)
  expect(readPinFile(`${folder}/pins.json`)).toEqual({ 'b:22': 'SHA256:y' })
})

test("a link that the service planted never leads to root's files, wherever in the path it is", () => {
  const [own, roots, shared] = [folderOf(user.uid), folderOf(0), scratch()]
  chmodSync(shared, 0o1777)
  plant(`${own}/file`, `${roots}/pins.json`)
  plant(`${own}/folder`, roots)
  plant(`${shared}/folder`, roots)
  symlinkSync(`${own}/file`, `${shared}/by-root`)
  for (const path of [`${own}/file`, `${own}/folder/pins.json`, `${shared}/folder/pins.json`, `${shared}/by-root`]) {
    for (const args of [['list'], ['forget', 'a']]) {
      const refused = { status: 1, stdout: '', stderr: expect.stringContaining('EACCES') }
      expect(pinsCommand(...args, '--store', path)).toMatchObject(refused)
    }
  }
  expect(readFileSync(`${roots}/pins.json`, 'utf8')).toBe(PINS)
  expect(readdirSync(roots)).toEqual(['pins.json'])
})

test("npm run gateway -- pins works from the sources, with the rights of the folder's owner", () => {
  const [own, roots] = [folderOf(user.uid), folderOf(0)]
  plant(`${own}/link.json`, `${roots}/pins.json`)
  const fromSources = (...args) =>
    spawnSync('npm', ['run', '--silent', 'gateway', '--', 'pins', ...args], {
      cwd: ROOT,
      env: HOST_ENV,
      encoding: 'utf8',
    })
  expect(fromSources('forget', 'a', '--store', `${own}/pins.json`).status).toBe(0)
  expect(JSON.parse(fromSources('list', '--json', '--store', `${own}/pins.json`).stdout)).toEqual({
    'b:22': 'SHA256:y',
  })
  expect(fromSources('list', '--store', `${own}/link.json`)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('EACCES'),
  })
})

test.each([
  ['--help', 0, /SSH_MCP_TOKEN.*Example:/s],
  ['--version', 0, /^\d+\.\d+\.\d+\n$/],
  ['help pins', 0, /list.*forget.*Example:/s],
  ['pins help list', 0, /--json.*Example:\n {2}ssh-mcp pins list/s],
  ['pins forget --help', 0, /--store.*Example:\n {2}ssh-mcp pins forget/s],
  ['--port 1', 2, /unknown option '--port'/],
  ['pins', 2, /Usage: ssh-mcp pins/],
  ['pins list a', 2, /too many arguments/],
  ['pins forget a --json', 2, /unknown option '--json'/],
])('ssh-mcp %s exits with %i', (words, status, text) => {
  const result = spawnSync(process.execPath, [BUNDLE, ...words.split(' ')], { encoding: 'utf8' })
  expect(result).toMatchObject({ status, [status ? 'stderr' : 'stdout']: expect.stringMatching(text) })
})

test('a pin that cannot be saved stops the call', async () => {
  const unprivileged = await startGateway({ HOST_KEY_STORE_PATH: '/etc/pins.json' }, undefined, { uid: user.uid })
  const { error } = await (await connectAs(unprivileged, user, sshd)).run('true')
  expect(error.message).toContain('cannot be saved in the pin file /etc/pins.json')
})

test.each([
  ['its disk is full', 'cat /dev/zero >filler || :', 'rm filler'],
  ['it is a mount of its own', 'mount --bind pins.json pins.json', 'umount pins.json'],
  ['it links to a read-only folder', 'mkdir r; mv pins.json r; ln -s r/pins.json .; mount -o bind,ro r r', 'umount r'],
])('/readyz says that no pin can be saved while %s', async (_cause, damage, repair) => {
  const cwd = scratch()
  execSync(`mount -t tmpfs -o size=64k tmpfs ${cwd} && echo '${PINS}' >${cwd}/pins.json`)
  execSync(damage, { cwd, stdio: 'ignore' })
  const { url, store: path, events } = await startGateway({ HOST_KEY_STORE_PATH: `${cwd}/pins.json` })
  const status = async () => (await fetch(new URL('/readyz', url))).status
  expect(await status()).toBe(503)
  expect(events('not_ready')[0].reason).toContain(`No pin can be saved in the pin file ${path}`)
  execSync(repair, { cwd })
  await until(async () => (await status()) === 200)
  expect(readFileSync(path, 'utf8')).toBe(`${PINS}\n`)
  execSync('cat /dev/zero >filler || :', { cwd, stdio: 'ignore' })
  await until(async () => (await status()) === 503)
})

test('a pin file that is a link to nowhere does not count as empty', () => {
  const link = `${scratch()}/pins.json`
  symlinkSync('/unmounted/pins.json', link)
  expect(() => readPinFile(link)).toThrow('cannot be read')
})
