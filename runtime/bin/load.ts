// Starts a bundled program from V8's code cache, which saves compiling it on every call.
//
//   node load.cjs PROGRAM [ARG...]
//   node load.cjs --make-cache PROGRAM > PROGRAM.cache
import { readFileSync } from 'node:fs'
import { Script } from 'node:vm'
import { cacheLabel } from '../cache-label.ts'

interface Program {
  main(args: string[]): Promise<unknown>
  /** Loads what the program otherwise loads on demand, so that the cache holds that too. */
  loadHost?(): Promise<unknown>
}

const words = process.argv.slice(2)
const makingCache = words[0] === '--make-cache'
const [name, ...args] = words.slice(makingCache ? 1 : 0)
const filename = `${__dirname}/${name}.cjs`
const source = readFileSync(filename, 'utf8')
const label = cacheLabel(source, process.version)

function readCache(): Buffer | undefined {
  try {
    const cache = readFileSync(`${__dirname}/${name}.cache`)
    return cache.toString('latin1', 0, label.length) === label ? cache.subarray(label.length) : undefined
  } catch {
    return undefined
  }
}
// Otherwise pg, to tell what it runs on, makes Node 20 load all of fetch.
;(globalThis as { navigator?: object }).navigator ??= { userAgent: 'Node.js' }

const script = new Script(`(function (module, require) {${source}})`, {
  filename,
  cachedData: makingCache ? undefined : readCache(),
})
const loaded = { exports: {} as Program }
script.runInThisContext()(loaded, require)
if (makingCache) {
  void Promise.resolve(loaded.exports.loadHost?.()).then(() => {
    process.stdout.write(Buffer.concat([Buffer.from(label), script.createCachedData()]))
  })
} else void loaded.exports.main(args)
