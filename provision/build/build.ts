// Writes dist/: the runtime that hosts get, the installed command and the dashboard's script. None needs node_modules.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { KIT_ROOT } from '../host/kit.ts'
import { bundleAll } from './bundles.ts'

const bundles = await bundleAll()
rmSync(join(KIT_ROOT, 'dist'), { recursive: true, force: true })
for (const [name, bundle] of Object.entries(bundles)) {
  const folder = join(KIT_ROOT, 'dist', name)
  mkdirSync(folder, { recursive: true })
  for (const [file, content] of bundle) {
    writeFileSync(join(folder, file), content, { mode: content.toString('latin1', 0, 2) === '#!' ? 0o755 : 0o644 })
  }
}
