// Keys made for each run, so that the repository holds none.
import { generateKeyPairSync } from 'node:crypto'
import { scanStream } from '../../../checks/image/scanner.ts'

export const pemKey = (type, options = {}, encoding = {}) =>
  generateKeyPairSync(type, options).privateKey.export({ type: 'pkcs8', format: 'pem', ...encoding })

export async function keysIn(...chunks) {
  const found = []
  const listener = { key: (key, offset) => found.push({ ...key, offset }), opaque() {} }
  await scanStream(
    chunks.map((chunk) => Buffer.from(chunk)),
    listener,
  )
  return found
}
