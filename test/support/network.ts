// Joins throwaway hosts with veth pairs. The bridge lies in the first host's namespace, so nothing touches the machine's network.
import { execFileSync } from 'node:child_process'
import { HOST_ENV } from './images.ts'

export const MOTHER_ADDRESS = '10.77.0.1'
const ALL = '10.77.0.0/16'

const tableOf = (address) => `cut_${address.replace(/\D/g, '_')}`

/** Gives `mother` the address MOTHER_ADDRESS on a bridge, which other hosts can join. It all ends with the hosts. */
export async function startNetwork(mother) {
  await mother.sh(`
    ip link add hive address 02:77:00:00:00:01 type bridge
    ip addr add ${MOTHER_ADDRESS}/16 dev hive && ip link set hive up`)
  let joined = 0
  return {
    /** Gives the host an `eth0`, and resolves with its address. */
    async join(host) {
      const number = ++joined
      const address = `10.77.${1 + (number >> 8)}.${number & 255}`
      const pair = `link add port${number} netns ${mother.pid} type veth peer name eth0 netns ${host.pid}`
      execFileSync('ip', pair.split(' '), { env: HOST_ENV })
      await mother.sh(`ip link set port${number} master hive up`)
      await host.sh(`ip addr add ${address}/16 dev eth0 && ip link set eth0 up`)
      return address
    },
    /** Mother drops every packet from this address, or from all hosts, as a dead network does. */
    cut: (address = ALL) =>
      mother.sh(`nft 'add table ip ${tableOf(address)} { chain input {
      type filter hook input priority 0; iifname hive ip saddr ${address} drop; }; }'`),
    /** Undoes the cut of that address, or without one every cut. */
    restore: (address = '') => mother.sh(address ? `nft delete table ip ${tableOf(address)}` : 'nft flush ruleset'),
  }
}
