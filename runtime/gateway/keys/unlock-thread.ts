import { parentPort, workerData } from 'node:worker_threads'
import { parsePrivateKey } from './parse.ts'

export function answerParent(): void {
  const { file, passphrase } = workerData.unlock
  parentPort?.postMessage(parsePrivateKey(file, passphrase))
}
