import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { KIT_ROOT } from '../host/kit.ts'
import { type Bundle, bundleRuntime } from './esbuild.ts'
import { isBuildCurrent } from './stamp.ts'

let rebuilt: Promise<Bundle | undefined> | undefined

/** A file of the bundled runtime. Where a checkout has moved on since its last build, it is bundled anew, in memory. */
export async function runtimeFile(name: string): Promise<Buffer> {
  rebuilt ??= isBuildCurrent() ? Promise.resolve(undefined) : bundleRuntime()
  return (await rebuilt)?.get(name) ?? readFileSync(join(KIT_ROOT, 'dist/runtime', name))
}
