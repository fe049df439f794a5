import { isIPv6 } from 'node:net'
import { domainToASCII } from 'node:url'

export interface Target {
  host: string
  port: number
  username: string
}

/** One spelling for each name or address, so that another spelling cannot get round a pin. Undefined if it is neither. */
export function canonicalHost(given: string): string | undefined {
  const bare = given.replace(/^\[(.*)\]$/, '$1')
  if (isIPv6(bare)) {
    const short = bare.replace(/^[^%]+/, (address) => domainToASCII(`[${address}]`).slice(1, -1))
    // An IPv4 address in IPv6's clothes.
    const [, high, low] = /^::ffff:(\w+):(\w+)$/.exec(short) ?? []
    return high && low ? domainToASCII(`0x${high}${low.padStart(4, '0')}`) : short
  }
  if (given.length > 254 || !/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]*$/u.test(given)) return undefined
  return domainToASCII(given) || undefined
}

/** What the pin file calls a host. */
export function pinName(host: string, port: number | string): string {
  return `${(canonicalHost(host) ?? host).replace(/\.$/, '')}:${port}`
}
