// A vitest pool that runs each test file on a throwaway host of its own, for tests that open sockets themselves.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { ensureImage, ROOT, THROWAWAY_HOST } from './images.ts'

export function insidePool(image) {
  const name = `inside-${image}`
  return {
    name,
    createPoolWorker({ distPath, execArgv, env }) {
      let worker = null
      return {
        name,
        on: (event, listener) => worker.on(event, listener),
        off: (event, listener) => worker.off(event, listener),
        send: (message) => worker.send(message),
        deserialize: (data) => data,
        async start() {
          const node = [process.execPath, ...execArgv, join(distPath, 'workers/forks.js')]
          worker ??= spawn(THROWAWAY_HOST, ['--from', ensureImage(image), ...node], {
            cwd: ROOT,
            env,
            stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
            serialization: 'advanced',
          })
        },
        async stop() {
          if (worker.kill('SIGKILL')) await once(worker, 'exit')
        },
      }
    },
  }
}
