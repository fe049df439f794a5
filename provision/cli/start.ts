import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { isBuildCurrent } from '../build/stamp.ts'
import { KIT_ROOT } from '../host/kit.ts'

/** Runs a command from its bundle, if that was built from the sources as they are now. Loading those one by one takes longer than the command. */
export async function startCommand(name: string, fromSources: () => Promise<unknown>): Promise<void> {
  const bundle = join(KIT_ROOT, 'dist/cli', `${name}.js`)
  const handOver = import.meta.url.endsWith('.ts') && existsSync(bundle) && isBuildCurrent()
  await (handOver ? import(pathToFileURL(bundle).href) : fromSources())
}
