import { execFileSync } from 'node:child_process'
import { createPrivateKey, generateKeyPairSync } from 'node:crypto'
import { appendFileSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs'
import { beforeAll, expect, test } from 'vitest'
import {
  addUser,
  BUNDLE,
  base64,
  connect,
  connectAs,
  fingerprint,
  makeKey,
  NO_PENALTIES,
  scratch,
  startGateway,
  startSshd,
  until,
} from './rig.ts'

const PASSPHRASE = 'open sésame'
let authority = null
let sshd = null
let gateway = null
let user = null
let session = null

beforeAll(async () => {
  authority = makeKey()
  sshd = await startSshd({ options: [`TrustedUserCAKeys ${authority.path}.pub`, ...NO_PENALTIES] })
  user = addUser('ann')
  // Alone in its folder, and loaded as an installed launcher loads it.
  const copy = `${scratch()}/gateway.cjs`
  copyFileSync(BUNDLE, copy)
  writeFileSync(`${copy}.launcher`, `require(${JSON.stringify(copy)})`)
  gateway = await startGateway({ LOG_LEVEL: 'debug' }, [process.execPath, `${copy}.launcher`])
  session = await connectAs(gateway, user, sshd)
})

function whoami(header, passphrase = '', certificate = '', more = {}) {
  const headers = { 'x-ssh-private-key': header, 'x-ssh-key-passphrase': passphrase, 'x-ssh-certificate': certificate }
  Object.assign(session.headers, headers)
  return session.run('whoami', more)
}

function certify(key, ...flags) {
  execFileSync('ssh-keygen', ['-qs', authority.path, '-I', 'ann-laptop', '-n', 'ann', ...flags, `${key.path}.pub`])
  return base64(readFileSync(`${key.path}-cert.pub`))
}

function authorized(...flags) {
  const key = makeKey(...flags)
  appendFileSync(user.authorizedKeys, key.publicKey)
  return key
}

function pkcs8Ed25519(lock = {}) {
  const { privateKey, publicKey } = generateKeyPairSync('ed25519')
  const raw = Buffer.from(publicKey.export({ format: 'jwk' }).x, 'base64url')
  appendFileSync(
    user.authorizedKeys,
    `ssh-ed25519 ${base64(Buffer.concat([Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'), raw]))}\n`,
  )
  return privateKey.export({ type: 'pkcs8', format: 'pem', ...lock })
}

function withBcryptRounds(text, rounds) {
  const [first, ...rest] = text.trim().split('\n')
  const body = Buffer.from(rest.slice(0, -1).join(''), 'base64')
  body.writeUInt32BE(rounds, body.indexOf('bcrypt') + 'bcrypt'.length + 4 + 4 + 16)
  return base64([first, body.toString('base64'), rest.at(-1)].join('\n'))
}

const RSA = ['-t', 'rsa', '-b', '1024']
const LOCKED = ['-N', PASSPHRASE, '-a', '1']

test.each([
  ['ed25519', []],
  ['P-256', ['-t', 'ecdsa']],
  ['P-521', ['-t', 'ecdsa', '-b', '521']],
  ['RSA', RSA],
  ['RSA in PEM', [...RSA, '-m', 'PEM']],
  ['RSA in PKCS#8', [...RSA, '-m', 'PKCS8']],
  ['P-384 in PEM', ['-t', 'ecdsa', '-b', '384', '-m', 'PEM']],
  ['P-256 in PKCS#8', ['-t', 'ecdsa', '-m', 'PKCS8']],
  ['locked ed25519', LOCKED],
  ['locked RSA in PEM', [...RSA, '-m', 'PEM', ...LOCKED]],
  ['locked P-256 in PKCS#8', ['-t', 'ecdsa', '-m', 'PKCS8', ...LOCKED]],
])('a key logs in, and is audited by its fingerprint: %s', async (_name, flags) => {
  const key = authorized(...flags)
  expect(await whoami(key.header, PASSPHRASE)).toEqual({ ok: true, exit_code: 0, stdout: 'ann\n', stderr: '' })
  await until(() => gateway.events('ssh_exec').at(-1)?.key_fingerprint === fingerprint(key.publicKey))
})

test('ed25519 works in PKCS#8, and a passphrase also as UTF-8 bytes', async () => {
  expect((await whoami(base64(pkcs8Ed25519()))).stdout).toBe('ann\n')
  const locked = pkcs8Ed25519({ cipher: 'aes-256-cbc', passphrase: PASSPHRASE })
  expect((await whoami(base64(locked), Buffer.from(PASSPHRASE).toString('latin1'))).stdout).toBe('ann\n')
})

test('an ECDSA key works when its file holds a compressed point', async () => {
  const input = authorized('-t', 'ecdsa', '-m', 'PEM').text
  const compressed = execFileSync('openssl', ['ec', '-conv_form', 'compressed'], { input, stdio: 'pipe' })
  expect((await whoami(base64(compressed))).stdout).toBe('ann\n')
})

test('a key works with a BOM, CRLF and no last newline, and in wrapped base64', async () => {
  for (const text of [user.key.text, pkcs8Ed25519()]) {
    const header = base64(`\uFEFF${text.trim().replaceAll('\n', '\r\n')}`).replace(/.{76}/g, '$& ')
    expect((await whoami(header.trim(), '{{SSH_KEY_PASSPHRASE}}')).stdout).toBe('ann\n')
  }
})

test('a key that cannot be used gets its cause, and no credential reaches an answer or the log', async () => {
  const locked = authorized(...LOCKED)
  const lockedPkcs8 = (...flags) =>
    execFileSync('openssl', ['pkcs8', '-topk8', '-passout', 'pass:x', '-outform', 'DER', ...flags], {
      input: pkcs8Ed25519(),
    })
  const raised = (der, from, to) =>
    base64(
      `-----BEGIN ENCRYPTED PRIVATE KEY-----\n${base64(Buffer.from(der.toString('hex').replace(from, to), 'hex'))}\n-----END ENCRYPTED PRIVATE KEY-----`,
    )
  const rsa = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({ format: 'jwk' })
  const bloated = createPrivateKey({ format: 'jwk', key: { ...rsa, p: '_'.repeat(8000) } })
  const cases = [
    [base64(bloated.export({ type: 'pkcs1', format: 'pem' })), '', 'invalid_key', /more than 16384 bits/],
    ['', '', 'missing_credentials', /no SSH key/],
    ['{{SSH_PRIVATE_KEY}}', '', 'missing_credentials', /no SSH key/],
    [base64(user.key.publicKey), '', 'invalid_key', /public half/],
    [user.key.publicKey.trim(), '', 'invalid_key', /public half/],
    [user.key.text.replaceAll('\n', ''), '', 'invalid_key', /not base64/],
    [user.key.header.slice(0, 76), '', 'invalid_key', /cut short/],
    [base64(user.key.text.replace(/\n.{20}/, '\n')), '', 'invalid_key', /damaged/],
    ['hello', '', 'invalid_key', /not a private key/],
    [
      base64(generateKeyPairSync('x25519').privateKey.export({ type: 'pkcs8', format: 'pem' })),
      '',
      'invalid_key',
      /not an ed25519/,
    ],
    [locked.header, '{{SSH_KEY_PASSPHRASE}}', 'invalid_key', /needs a passphrase/],
    [locked.header, 'not-the-passphrase', 'invalid_key', /passphrase is wrong/],
    [withBcryptRounds(locked.text, 2 ** 31), PASSPHRASE, 'invalid_key', /2147483648 KDF rounds/],
    [raised(lockedPkcs8('-iter', '32768'), '0203008000', '02037fffff'), 'x', 'invalid_key', /8388607 KDF rounds/],
    [raised(lockedPkcs8('-scrypt'), '020108020101', '02010802017f'), 'x', 'invalid_key', /16646144 KDF rounds/],
    [makeKey().header, '', 'connection_failed', /refused the key SHA256:/],
  ]
  let seen = ''
  for (const [header, passphrase, code, message] of cases) {
    const result = await whoami(header, passphrase)
    expect(result).toEqual({ ok: false, error: { code, message: expect.stringMatching(message) } })
    seen += result.error.message
  }
  await until(() => gateway.lines.at(-1).includes('connection_failed'))
  seen += gateway.lines.join('\n') + readFileSync(gateway.store, 'utf8')
  const secrets = [user.key, locked].flatMap(({ header, text }) => [header.slice(200, 230), text.split('\n')[4]])
  for (const secret of [...secrets, PASSPHRASE, 'not-the-passphrase']) expect(seen).not.toContain(secret)
})

test.each([
  ['ed25519', []],
  ['P-384', ['-t', 'ecdsa', '-b', '384']],
  ['locked RSA', [...RSA, ...LOCKED]],
])('a certificate lets in a key that no authorized_keys has, at a jump host too: %s', async (_name, flags) => {
  const key = makeKey(...flags)
  const jump = `127.0.0.1:${sshd.port}`
  expect((await whoami(key.header, PASSPHRASE, certify(key), { jump })).stdout).toBe('ann\n')
  const audit = () => gateway.events('ssh_exec').find((line) => line.key_fingerprint === fingerprint(key.publicKey))
  expect((await until(audit)).certificate_id).toBe('ann-laptop')
})

test('a certificate that cannot be used gets its cause', async () => {
  const key = makeKey()
  const line = atob(certify(key)).trim()
  expect((await whoami(key.header, '', line)).stdout).toBe('ann\n')
  for (const [certificate, code, message] of [
    [certify(key, '-V', '20200101:20200102Z'), 'invalid_key', /certificate.*expired at 2020-01-02T00:00:00/],
    [certify(makeKey()), 'invalid_key', /issued for another key/],
    [certify(key, '-h'), 'invalid_key', /for a host/],
    [base64(key.publicKey), 'invalid_key', /not a certificate/],
    [line.slice(0, 210), 'invalid_key', /damaged/],
    [certify(key, '-n', 'bob,eve'), 'connection_failed', /refused the certificate too.*\[bob, eve\]/],
    [certify(key, '-V', '20990101Z:20990102Z'), 'connection_failed', /not valid before 2099-01-01/],
  ]) {
    expect((await whoami(key.header, '', certificate)).error).toEqual({ code, message: expect.stringMatching(message) })
  }
})

test('a connection is not reused once its certificate has expired', async () => {
  const key = makeKey()
  const own = await connectAs(await startGateway({ SSH_MCP_REUSE_SECONDS: '600' }), { ...user, key }, sshd)
  own.headers['x-ssh-certificate'] = certify(key, '-V', '-1m:+2s')
  await until(async () => (await own.run('sleep 0.1')).error?.code === 'invalid_key')
  expect((await own.run('true')).error.message).toContain('expired')
})

test('the bare key is tried after a refused certificate, and "none" is no certificate', async () => {
  for (const certificate of [certify(user.key, '-n', 'bob'), 'none', '{{SSH_CERTIFICATE}}']) {
    expect((await whoami(user.key.header, '', certificate)).stdout).toBe('ann\n')
  }
})

test("a key that is slow to unlock holds up nobody else's call, and a cancellation ends the work", async () => {
  const locked = authorized(...LOCKED)
  const threads = () => Number(/Threads:\s*(\d+)/.exec(readFileSync(`/proc/${gateway.child.pid}/status`, 'utf8'))[1])
  const slow = await connect(gateway, {
    'x-ssh-private-key': withBcryptRounds(locked.text, 512),
    'x-ssh-key-passphrase': 'x',
  })
  const before = threads()
  const cancel = new AbortController()
  const pending = slow.exec({ command: 'true', ...session.target }, { signal: cancel.signal })
  await until(() => threads() > before)
  expect((await whoami(locked.header, PASSPHRASE)).stdout).toBe('ann\n')
  cancel.abort('enough')
  await expect(pending).rejects.toThrow('enough')
  await until(() => threads() <= before && gateway.events('ssh_exec').at(-1).outcome === 'cancelled')
})

test('a session that was opened with a key runs nothing for a request without one', async () => {
  const opened = await connectAs(gateway, user, sshd)
  delete opened.headers['x-ssh-private-key']
  expect((await opened.run('whoami')).error.code).toBe('missing_credentials')
})

let crowd = null

test.each(['0', '60'])(
  '50 users call at once and each gets their own account, with reuse for %s s',
  async (seconds) => {
    crowd ??= Array.from({ length: 50 }, (_, index) => addUser(`user${index}`))
    const shared = seconds === '0' ? gateway : await startGateway({ SSH_MCP_REUSE_SECONDS: seconds })
    const sessions = await Promise.all(crowd.map((member) => connectAs(shared, member, sshd)))
    for (let round = 0; round < (seconds === '0' ? 1 : 2); round++) {
      const results = await Promise.all(sessions.map(({ run }) => run('whoami')))
      expect(results.map((result) => result.stdout ?? result)).toEqual(crowd.map(({ name }) => `${name}\n`))
    }
  },
)
