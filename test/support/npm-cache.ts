// A throwaway host has no network, so the machine fills a cache for its npm.
import { execFile } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import { promisify } from 'node:util'
import { CACHE, ROOT } from './images.ts'

export const NPM_CACHE = `${CACHE}/npm`

/** Fetches what the lock file names, and gives the text of an .npmrc that installs from NPM_CACHE alone. */
export async function offlineNpmrc() {
  const folder = `${NPM_CACHE}/project`
  mkdirSync(folder, { recursive: true })
  const fill = `
    if ! cmp -s ${ROOT}/package-lock.json fetched.json; then
      cp ${ROOT}/package.json ${ROOT}/package-lock.json .
      npm ci --prefix . --cache ${NPM_CACHE} --include=dev --ignore-scripts --prefer-offline --no-audit >&2
      rm -rf node_modules && mv package-lock.json fetched.json
    fi
    npm config get registry`
  const { stdout: registry } = await promisify(execFile)('flock', ['lock', 'sh', '-ec', fill], { cwd: folder })
  return `registry=${registry.trim()}\ncache=${NPM_CACHE}\noffline=true\naudit=false\nupdate-notifier=false\n`
}
