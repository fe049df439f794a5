#!/usr/bin/env node
// The gateway is one file, so its key-unlocking threads load this file too. Each side loads only what it needs,
// with require, which is how tsx reaches a thread on Node 20.
import { parentPort, workerData } from 'node:worker_threads'

if (workerData?.unlock) {
  const { parsePrivateKey }: typeof import('../gateway/keys/key-file.ts') = require('../gateway/keys/key-file.ts')
  parentPort?.postMessage(parsePrivateKey(workerData.unlock.file, workerData.unlock.passphrase))
} else {
  const { main }: typeof import('../gateway/cli.ts') = require('../gateway/cli.ts')
  main(process.argv.slice(2), __filename)
}
