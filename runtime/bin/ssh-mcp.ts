#!/usr/bin/env node
// The gateway is one file, so its key-unlocking threads load this file too. Each side loads only what it needs,
// with require, which is how tsx reaches a thread on Node 20.
import { workerData } from 'node:worker_threads'

if (workerData?.unlock) {
  const {
    answerParent,
  }: typeof import('../gateway/keys/unlock-thread.ts') = require('../gateway/keys/unlock-thread.ts')
  answerParent()
} else {
  const { main }: typeof import('../gateway/cli.ts') = require('../gateway/cli.ts')
  main(process.argv.slice(2), __filename)
}
