import { generateKeyPairSync } from 'node:crypto'
import ssh2 from 'ssh2'
import { expect, test } from 'vitest'
import { generateKeyPair } from '../../../provision/keys/key-pair.ts'
import { readPublicKey } from '../../../provision/keys/public-half.ts'

const { privateKey, publicKey } = generateKeyPair('')
const { base64 } = publicKey
const LINE = `ssh-ed25519 ${base64} root@web-1\n`
const made = (type, bits) => ssh2.utils.generateKeyPairSync(type, { bits }).public

test.each([
  ['as ssh-keygen writes it', LINE],
  ['without a comment or a line end', `ssh-ed25519 ${base64}`],
  ['with CRLF, tabs, blank lines and a remark', `# web-1\r\n\r\n  ssh-ed25519\t${base64}\tBüro \r\n\r\n`],
  [
    'as PuTTY saves it',
    `---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: "web"\r\n${base64.slice(0, 64)}\r\n${base64.slice(64)}\r\n---- END SSH2 PUBLIC KEY ----\r\n`,
  ],
])('a public key is read %s', (_, text) => expect(readPublicKey(text, 'FILE')).toEqual(publicKey))

test.each([
  ['rsa', 2048],
  ['ecdsa', 256],
])('a key of type %s is read', (type, bits) => {
  const line = made(type, bits)
  expect(readPublicKey(line, 'FILE').base64).toBe(line.split(' ')[1].trim())
})

test.each([
  ['holds a private key', privateKey],
  ['holds a private key', LINE + privateKey],
  ['holds a private key', generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' })],
  ['holds a private key', `PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\n${base64}\n`],
  ['is damaged', privateKey.split('\n').slice(1).join('\n')],
  ['is damaged', `ssh-ed25519 ${base64.slice(0, -4)}`],
  ['is damaged', `ssh-rsa ${base64}`],
  ['is damaged', `from="10.0.0.1" ${LINE}`],
  ['is empty', '\n'],
  ['holds 2 keys', LINE + LINE],
  ['is not text in UTF-8', Buffer.from(LINE, 'utf16le').toString()],
  ['is a certificate', `ssh-ed25519-cert-v01@openssh.com ${base64}`],
  ['is too weak', made('rsa', 1024)],
])('a file that %s is refused, and is not quoted (%#)', (fault, text) => {
  expect(() => readPublicKey(text, 'FILE')).toThrow(`FILE ${fault}`)
  expect(() => readPublicKey(text, 'FILE')).not.toThrow(/[\w+/]{20}/)
})
