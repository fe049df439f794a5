import { execFileSync } from 'node:child_process'
import { dropStaleImages, ROOT } from './images.ts'

export function setup() {
  // Inherited from the project's .npmrc, it would slow down every Node that a test starts.
  delete process.env.NODE_OPTIONS
  execFileSync(process.execPath, ['--import', 'tsx', 'provision/build/build.ts'], { cwd: ROOT, stdio: 'inherit' })
  dropStaleImages()
}
