// npm's `prepare` script. It is plain JavaScript, because it may have to install the libraries first.
//
// To install from a git URL, npm runs `npm install` in a temporary clone, and packs the result. That inner npm inherits
// --global. So it installs no library, and it puts a link to the clone where the package is about to be unpacked.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs'
import { join } from 'node:path'

const { npm_execpath, npm_config_global_prefix = '', npm_package_name } = process.env
const here = process.cwd()

function npm(...args) {
  const local = ['--global=false', '--location=project', `--prefix=${here}`]
  execFileSync(process.execPath, [npm_execpath, ...args, ...local], { stdio: 'inherit' })
}

const installed = join(npm_config_global_prefix, 'lib/node_modules', npm_package_name)
if (here.includes('/_cacache/tmp/') && existsSync(installed) && realpathSync(installed) === here) {
  unlinkSync(installed)
  mkdirSync(installed)
}
if (!existsSync('node_modules')) npm('ci', '--ignore-scripts', '--no-audit')
npm('run', '--silent', 'build')
