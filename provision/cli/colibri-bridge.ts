#!/usr/bin/env node
// The installed command. Each name is a bundle of the entry point that `npx zx` runs in a checkout.
import { VERSION } from '../../runtime/shared/names.ts'

const COMMANDS: Record<string, string> = {
  mother: 'Make this host a mother',
  seed: 'Write a seed',
  keys: 'Manage node keys',
  node: 'Join this host to the hive',
  gateway: 'Install the gateway as a service',
  doctor: 'Find and mend what is broken',
  image: 'Fail when an OS image holds a private key',
  hive: 'Look at the hive',
}

const name = process.argv[2] ?? ''
const help = [
  'Usage: colibri-bridge COMMAND [flags]',
  '',
  ...Object.entries(COMMANDS).map(([command, job]) => `  ${command.padEnd(9)}${job}`),
  '',
  'Each command has --help.',
].join('\n')

if (Object.hasOwn(COMMANDS, name)) await import(new URL(`${name}.js`, import.meta.url).href)
else if (name === '--version') console.log(VERSION)
else if (name === '--help' || name === '-h') console.log(help)
else {
  console.error(name ? `error: unknown command ${name}\n\n${help}` : help)
  process.exitCode = 2
}
