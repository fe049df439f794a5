import { readFileSync } from 'node:fs'
import { ROOT } from './images.ts'

/** The shell blocks under a heading of a page in docs/, so that a test runs what the reader would. */
export function commandsUnder(page, heading) {
  const section = readFileSync(`${ROOT}/docs/${page}.md`, 'utf8')
    .split(/^##+ /m)
    .find((text) => text.startsWith(`${heading}\n`))
  return [...section.matchAll(/^```sh\n(.*?)^```/gms)].map(([, commands]) => commands)
}
