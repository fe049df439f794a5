import { createHash } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, join } from 'node:path'
import type { BuildOptions } from 'esbuild'
import { KIT_ROOT } from '../host/kit.ts'
import { leaveOutUnused } from './left-out.ts'

const GATEWAY = 'runtime/bin/ssh-mcp.ts'

/** File name to content. */
export type Bundle = Map<string, Buffer>

/** One self-contained CommonJS file for each program in runtime/bin, and for those that provision a host as it boots. */
export async function bundleRuntime(): Promise<Bundle> {
  const commonJs: BuildOptions = {
    format: 'cjs',
    // A script that runs from a code cache has require(), and no import().
    supported: { 'dynamic-import': false },
    outExtension: { '.js': '.cjs' },
  }
  const bundles = await Promise.all([
    bundle({ ...commonJs, entryPoints: [GATEWAY] }),
    bundle({
      ...commonJs,
      entryPoints: sourcesIn('runtime/bin').filter((path) => path !== GATEWAY),
      plugins: [leaveOutUnused],
    }),
    // These run without the kit, so KIT_ROOT means nothing to them.
    bundle({
      ...commonJs,
      entryPoints: ['provision/build/import-seed.ts'],
      define: { 'import.meta.url': '"file:///"' },
    }),
  ])
  const programs: Bundle = new Map(bundles.flatMap((files) => [...files]))
  for (const [name, code] of programs) {
    // For cacheLabel().
    programs.set(name, Buffer.from(`${code}// ${createHash('sha256').update(code).digest('hex')}\n`))
  }
  return programs
}

/** The installed command, and one entry for each file at the top of provision/ and checks/. */
export function bundleCommands(): Promise<Bundle> {
  return bundle({
    entryPoints: ['provision/cli/colibri-bridge.ts', ...sourcesIn('provision'), ...sourcesIn('checks')],
    format: 'esm',
    splitting: true,
    banner: {
      js: "import { createRequire as requireAt } from 'node:module'; const require = requireAt(import.meta.url), __dirname = '';",
    },
  })
}

/** The script of the dashboard's page, with Chart.js in it. */
export function bundleDashboard(): Promise<Bundle> {
  return bundle({
    entryPoints: ['templates/dashboard/main.js'],
    platform: 'browser',
    target: 'es2022',
    minifyIdentifiers: true,
    lineLimit: 500,
  })
}

function sourcesIn(folder: string): string[] {
  if (!existsSync(join(KIT_ROOT, folder))) return []
  const names = readdirSync(join(KIT_ROOT, folder))
  return names.filter((name) => name.endsWith('.ts')).map((name) => `${folder}/${name}`)
}

async function bundle(options: BuildOptions): Promise<Bundle> {
  // Loaded only here: esbuild cannot be bundled, and an installed kit does not have it.
  const { build }: typeof import('esbuild') = createRequire(import.meta.url)('esbuild')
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
    // Without this, pg makes Node 20 load all of fetch to tell what it runs on.
    define: options.platform === 'browser' ? {} : { navigator: '{"userAgent":"Node.js"}', ...options.define },
    // pg and ssh2 try these native add-ons and work without them.
    external: ['pg-native', 'cpu-features', '*.node'],
    write: false,
  })
  return new Map(outputFiles.map((file) => [basename(file.path), Buffer.from(file.contents)]))
}
