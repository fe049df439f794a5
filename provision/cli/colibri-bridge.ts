#!/usr/bin/env node
// The installed command. Each name is a bundle of the script that `npx zx` runs in a checkout, and reads its own flags.
import { Command } from 'commander'
import { VERSION } from '../../runtime/shared/names.ts'

const SCRIPTS: Record<string, string> = {
  mother: 'Make this host a mother',
  seed: 'Write a seed',
  keys: 'Manage node keys',
  fleet: "Change the hive's nodes and history",
  backup: 'Write all that makes this mother to one file',
  restore: 'Make this host the mother of a backup',
  node: 'Join this host to the hive',
  gateway: 'Install the gateway as a service',
  doctor: 'Find and fix what is broken',
  image: 'Fail when an OS image holds a private key',
  hive: 'Look at the hive',
}

const isScript = (word = ''): boolean => Object.hasOwn(SCRIPTS, word)

// `help keys revoke` is `keys revoke --help`.
const [first, ...rest] = process.argv.slice(2)
if (first === 'help' && isScript(rest[0])) process.argv.splice(2, Infinity, ...rest, '--help')

const name = process.argv[2]
if (isScript(name)) await import(new URL(`${name}.js`, import.meta.url).href)
else {
  const program = new Command('colibri-bridge').version(VERSION, '--version').showHelpAfterError()
  program
    .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
    .helpCommand('help <command>', 'Show its flags, and an example')
  for (const [script, job] of Object.entries(SCRIPTS))
    program
      .command(script)
      .description(job)
      .action(() => program.error('error: the command must come first'))
  program.parse()
}
