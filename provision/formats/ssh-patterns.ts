// The patterns of ssh_config(5), as sshd applies them to names and addresses.
import { BlockList, isIP } from 'node:net'

export function matchesPattern(text: string, pattern: string): boolean {
  const source = pattern
    .replace(/[.+^${}()|[\]\\]/g, '\\$&')
    .replace(/\*+/g, '.*')
    .replaceAll('?', '.')
  return new RegExp(`^${source}$`, 's').test(text)
}

/** A comma list of patterns and CIDR ranges. One that is negated and matches outweighs all others. */
export function matchesAddress(address: string, list: string): boolean {
  const matching = list.split(',').filter((entry) => matchesEntry(address, entry.replace(/^!/, '')))
  return matching.length > 0 && !matching.some((entry) => entry.startsWith('!'))
}

function matchesEntry(address: string, entry: string): boolean {
  const [network = '', bits] = entry.split('/')
  const version = isIP(network)
  if (!version) return matchesPattern(address, entry.toLowerCase())
  const [family, allBits] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const)
  const prefix = Number(bits ?? allBits)
  if (isIP(address) !== version || !(prefix <= allBits)) return false
  const range = new BlockList()
  range.addSubnet(network, prefix, family)
  return range.check(address, family)
}

/** An entry of AllowUsers or DenyUsers: USER or USER@ADDRESSES. */
export function matchesUser(user: string, address: string, entry: string): boolean {
  const [name = '', addresses] = entry.split('@')
  return matchesPattern(user, name) && (addresses === undefined || matchesAddress(address, addresses))
}

/** One address for each entry of the list that stands for any. */
export function addressesNamedBy(list: string): string[] {
  return list.split(',').flatMap((entry) => {
    const start = entry.replace(/^!|\/\d+$/g, '').replace(/[*?]/g, '1')
    if (!/[.:]/.test(start)) return []
    return ['', '.1', '.1.1', '::1'].map((rest) => start + rest).find((address) => isIP(address)) ?? []
  })
}
