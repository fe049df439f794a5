// The flags that more than one command has.

import { Option } from 'commander'
import { parseAddress } from '../seed/address.ts'

export const jsonOption = (): Option => new Option('--json', 'print one JSON document and nothing else')
export const yesOption = (): Option => new Option('--yes', 'answer yes to every question')

export const checkOption = (): Option =>
  new Option('--check', 'print what would change, and change nothing (exit 3 if anything would)')

export const clusterOption = (): Option =>
  new Option('--cluster <NAME>', 'the PostgreSQL cluster, such as 15/main, or its port, where there are several')

export const expiresOption = (): Option =>
  new Option('--expires <WHEN>', 'end the key after 12h, 30d, 8w or 1y, on YYYY-MM-DD[THH:MM] in local time, or never')

export const allowFromOption = (): Option =>
  new Option('--allow-from <RANGE>', 'accept the key only from these addresses, such as 100.64.0.0/10, or any')

export const addressOption = (): Option =>
  new Option(
    '--address <HOST>',
    "where nodes reach mother, with :PORT if that is not sshd's (default: the one that mother was last given, else its Tailscale name or address, else its hostname)",
  ).argParser((address) => parseAddress(address) && address)

/** Its value is the list of all that were given. */
export const repeatedOption = (flags: string, description: string): Option =>
  new Option(flags, `${description} (may be repeated)`)
    .argParser((value, all: string[]) => [...all, value])
    .default([], 'none')
