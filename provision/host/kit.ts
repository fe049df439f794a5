import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** The checkout or the installed package. This file and its bundle in dist/cli both lie two folders deep. */
export const KIT_ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** Reads a file of templates/ and fills in its `{{name}}` marks. The caller quotes values for the file's language. */
export function template(path: string, values: Record<string, string | number> = {}): string {
  return readFileSync(join(KIT_ROOT, 'templates', path), 'utf8').replace(/\{\{(\w+)\}\}/g, (mark, name: string) => {
    if (values[name] === undefined) throw new Error(`templates/${path} has no value for ${mark}`)
    return String(values[name])
  })
}
