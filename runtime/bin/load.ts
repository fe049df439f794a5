// Starts a bundled program from V8's code cache, which saves compiling it on every call.
//
//   node load.cjs [--make-cache] PROGRAM [ARG...]
//
// With --make-cache, all the code that this run compiles goes to descriptor 3.
import { readFileSync, writeFileSync } from 'node:fs'
import { Script } from 'node:vm'
import { cacheLabel, cacheName } from '../shared/code-cache.ts'

const words = process.argv.slice(2)
const makingCache = words[0] === '--make-cache'
const [name = '', ...args] = words.slice(makingCache ? 1 : 0)
const filename = `${__dirname}/${name}.cjs`
const source = readFileSync(filename).toString()
const label = cacheLabel(source, process.version)

function readCache(): Buffer | undefined {
  try {
    const cache = readFileSync(`${__dirname}/${cacheName(name, process.env)}`)
    return cache.toString('latin1', 0, label.length) === label ? cache.subarray(label.length) : undefined
  } catch {
    return undefined
  }
}

const cachedData = makingCache ? undefined : readCache()
const script = new Script(`(function (module, require) {${source}})`, { filename, cachedData })
const loaded = { exports: {} as { main(args: string[]): Promise<unknown> } }
script.runInThisContext()(loaded, require)
if (makingCache)
  process.on('exit', () => writeFileSync(3, Buffer.concat([Buffer.from(label), script.createCachedData()])))
void loaded.exports.main(args)
