// Whether dist/ was built from the sources as they are now.
import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { KIT_ROOT } from '../host/kit.ts'

export const STAMP = join(KIT_ROOT, 'dist/sources.sha256')

/** Global, so that a bundle which a source file handed over to does not hash the sources again. */
const shared = globalThis as { colibriBuildIsCurrent?: boolean }

export function isBuildCurrent(): boolean {
  const isCheckout = existsSync(join(KIT_ROOT, 'runtime'))
  shared.colibriBuildIsCurrent ??= !isCheckout || (existsSync(STAMP) && readFileSync(STAMP, 'utf8') === sourcesHash())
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
