// A vitest pool that runs each test file on a throwaway host of its own, for tests that open sockets themselves.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { ROOT, THROWAWAY_HOST } from './images.ts'

const images = new Map()

/** In a process of its own, because building blocks, and this one schedules all the tests. */
export function imageOf(name) {
  const script = `import('./test/support/images.ts').then(({ imageFlags }) => console.log(JSON.stringify(imageFlags('${name}'))))`
  const build = () => promisify(execFile)(process.execPath, ['--import', 'tsx', '-e', script], { cwd: ROOT })
  if (!images.has(name))
    images.set(
      name,
      build().then(({ stdout }) => JSON.parse(stdout)),
    )
  return images.get(name)
}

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
          const node = ['node', ...execArgv, join(distPath, 'workers/forks.js')]
          worker ??= spawn(THROWAWAY_HOST, [...(await imageOf(image)), ...node], {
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
