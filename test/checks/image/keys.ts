// Keys made for each run, so that the repository holds none.
import { generateKeyPairSync } from 'node:crypto'
import { Readable } from 'node:stream'
import { chunkReader, Input } from '../../../checks/image/input.ts'
import { scan } from '../../../checks/image/scanner.ts'

export const pemKey = (type, options = {}, encoding = {}) =>
  generateKeyPairSync(type, options).privateKey.export({ type: 'pkcs8', format: 'pem', ...encoding })

export async function reportOn(...chunks) {
  const report = { keys: [], unseen: [], files: 0, bytes: 0 }
  const input = new Input(chunkReader(Readable.from(chunks.map((chunk) => Buffer.from(chunk)))))
  await scan({ input, place: { path: 'test' } }, report).finally(() => input.close())
  return report
}

export const keysIn = async (...chunks) => (await reportOn(...chunks)).keys
