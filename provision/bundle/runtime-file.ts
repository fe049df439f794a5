import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { KIT_ROOT } from '../host/kit.ts'
import { type Bundle, bundleRuntime } from './esbuild.ts'

/** The file of dist/runtime that says which sources it was built from. */
export const SOURCES_STAMP = 'sources.sha256'
const BUILT = join(KIT_ROOT, 'dist/runtime')

/** Global, so that a bundle which a source file handed over to does not hash the sources again. */
const shared = globalThis as { colibriBuildIsCurrent?: boolean }
let rebuilt: Promise<Bundle | undefined> | undefined

/** A file of the bundled runtime. Where a checkout has moved on since its last build, it is bundled anew, in memory. */
export async function runtimeFile(name: string): Promise<Buffer> {
  rebuilt ??= isBuildCurrent() ? Promise.resolve(undefined) : bundleRuntime()
  return (await rebuilt)?.get(name) ?? readFileSync(join(BUILT, name))
}

/** The URL of a command's bundle, if that was built from the sources as they are now. */
export function currentBuildOf(command: string): string | undefined {
  const bundle = join(KIT_ROOT, 'dist/cli', `${command}.js`)
  return existsSync(bundle) && isBuildCurrent() ? pathToFileURL(bundle).href : undefined
}

function isBuildCurrent(): boolean {
  const isCheckout = existsSync(join(KIT_ROOT, 'runtime'))
  const stamp = join(BUILT, SOURCES_STAMP)
  shared.colibriBuildIsCurrent ??= !isCheckout || (existsSync(stamp) && readFileSync(stamp, 'utf8') === sourcesHash())
  return shared.colibriBuildIsCurrent
}

export function sourcesHash(): string {
  const sources = ['runtime', 'provision', 'checks'].flatMap((folder) =>
    readdirSync(join(KIT_ROOT, folder), { recursive: true, encoding: 'utf8' })
      .filter((path) => path.endsWith('.ts'))
      .map((path) => `${folder}/${path}`),
  )
  const hash = createHash('sha256')
  for (const path of ['package-lock.json', ...sources.sort()]) {
    if (existsSync(join(KIT_ROOT, path))) hash.update(path).update(readFileSync(join(KIT_ROOT, path)))
  }
  return hash.digest('hex')
}
