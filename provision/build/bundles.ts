// The kit's bundles. The installed package reads them from dist/. A checkout makes them in memory, so it never uses old ones.

import { readdirSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, join } from 'node:path'
import type { BuildOptions } from 'esbuild'
import { KIT_ROOT, RUNS_FROM_SOURCE } from '../host/kit.ts'

/** Each of these exports `main`, and does nothing as it loads, so that Node can make a startup snapshot of it. */
const SNAPSHOT_PROGRAMS = ['colibri-mcp-ssh', 'colibri-mcp-ssh-host', 'colibri-mcp', 'node-register-mcp']

/**
 * Ends the bundle of such a program. A snapshot that gets no arguments only shows that it loads. The last line is for
 * the launchers of 0.1.0, which load the new bundle until an upgrade has replaced them.
 */
const CALL_MAIN = `{
  const { startupSnapshot } = require('node:v8')
  const start = () => process.argv.length > 1 && program.main(process.argv.slice(2))
  if (startupSnapshot.isBuildingSnapshot()) startupSnapshot.setDeserializeMainFunction(start)
  else if (require.main === module) start()
  else module.exports = program
}`

/** File name to content. */
export type Bundle = Map<string, Buffer>

/** Programs of one group are bundled together, so that their libraries are read once. */
const RUNTIME_GROUPS: (BuildOptions & { entryPoints: string[] })[] = [
  {
    entryPoints: SNAPSHOT_PROGRAMS.map((name) => `runtime/bin/${name}.ts`),
    format: 'iife',
    globalName: 'program',
    footer: { js: CALL_MAIN },
  },
  { entryPoints: ['runtime/bin/ssh-mcp.ts'] },
  // It runs without the kit, so KIT_ROOT means nothing to it.
  { entryPoints: ['provision/steps/node/import-seed.ts'], define: { 'import.meta.url': '"file:///"' } },
]

/** The sources do not change during a run. */
const made = new Map<BuildOptions, Promise<Bundle>>()

/** A program that hosts get, such as `colibri-mcp.cjs`. It is one file, and needs no node_modules. */
export async function runtimeFile(name: string): Promise<Buffer> {
  if (!RUNS_FROM_SOURCE) return readFileSync(join(KIT_ROOT, 'dist/runtime', name))
  const group = RUNTIME_GROUPS.find(({ entryPoints }) =>
    entryPoints.some((path) => `${basename(path, '.ts')}.cjs` === name),
  )
  if (!group) throw new Error(`the runtime has no ${name}`)
  if (!made.has(group)) made.set(group, bundlePrograms(group))
  return (await made.get(group))?.get(name) as Buffer
}

/** The script of the dashboard's page, with Chart.js in it. */
export async function dashboardScript(): Promise<string> {
  if (!RUNS_FROM_SOURCE) return readFileSync(join(KIT_ROOT, 'dist/dashboard/main.js'), 'utf8')
  return String((await bundleDashboard()).get('main.js'))
}

/** All of dist/, by folder. */
export async function bundleAll(): Promise<Record<string, Bundle>> {
  const [cli, dashboard, ...groups] = await Promise.all([
    bundleCommands(),
    bundleDashboard(),
    ...RUNTIME_GROUPS.map(bundlePrograms),
  ])
  return { cli, dashboard, runtime: new Map(groups.flatMap((files) => [...files])) }
}

function bundlePrograms(group: BuildOptions): Promise<Bundle> {
  // A snapshot has require(), and no import().
  return bundle({ format: 'cjs', supported: { 'dynamic-import': false }, outExtension: { '.js': '.cjs' }, ...group })
}

function bundleDashboard(): Promise<Bundle> {
  return bundle({
    entryPoints: ['templates/dashboard/main.js'],
    platform: 'browser',
    target: 'es2022',
    minifyIdentifiers: true,
    lineLimit: 500,
  })
}

/** The installed command, and one entry for each file at the top of provision/ and checks/. */
function bundleCommands(): Promise<Bundle> {
  return bundle({
    entryPoints: ['provision/cli/colibri-bridge.ts', ...sourcesIn('provision'), ...sourcesIn('checks')],
    format: 'esm',
    splitting: true,
    banner: {
      js: "import { createRequire as requireAt } from 'node:module'; const require = requireAt(import.meta.url), __dirname = '';",
    },
  })
}

function sourcesIn(folder: string): string[] {
  const names = readdirSync(join(KIT_ROOT, folder))
  return names.filter((name) => name.endsWith('.ts')).map((name) => `${folder}/${name}`)
}

async function bundle(options: BuildOptions): Promise<Bundle> {
  // Loaded only here: esbuild cannot be bundled, and an installed kit does not have it.
  const { build }: typeof import('esbuild') = createRequire(import.meta.url)('esbuild')
  // esbuild is written in Go, and would spend two fifths of its short life on collecting garbage.
  process.env.GOGC ??= '1000'
  const { outputFiles } = await build({
    absWorkingDir: KIT_ROOT,
    bundle: true,
    platform: 'node',
    target: 'node20',
    mainFields: ['module', 'main'],
    entryNames: '[name]',
    outdir: 'dist',
    minifyWhitespace: true,
    minifySyntax: true,
    // A crash prints the line that it happened on.
    lineLimit: 200,
    // The same bytes wherever the checkout lies.
    preserveSymlinks: true,
    ...options,
    // Without this, pg makes Node 20 load fetch to tell what it runs on, and no snapshot can hold that.
    define: options.platform === 'browser' ? {} : { navigator: '{"userAgent":"Node.js"}', ...options.define },
    // pg and ssh2 try these native add-ons and work without them.
    external: ['pg-native', 'cpu-features', '*.node'],
    write: false,
  })
  return new Map(outputFiles.map((file) => [basename(file.path), Buffer.from(file.contents)]))
}
