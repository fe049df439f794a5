// The fault matrix, as a node sees it.

import { SSH_DIR } from '../../support/hive.ts'
import { AUTHORIZED_KEYS, REGISTRY } from '../../support/mother.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'
import { faultMatrix, installTailscale, REMOVE_TAILSCALE } from './doctor.ts'
import { ssh, startNode } from './node.ts'

const KEY = `${SSH_DIR}/mother-mcp`
const CONFIG = `${SSH_DIR}/config`
const RESTORE = `cp -a /root/ssh/. ${SSH_DIR}`
const STOP_SSHD = 'kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done'
const onMother =
  (script) =>
  ({ mother }) =>
    mother.sh(script)
const mendMother = ({ mother }, command) => mother.sh(`${command} --fix --yes`)
const importSeed = ({ host }, command) => host.sh(`${command} --seed /root/seed --yes && { ${ssh('-O exit')} || :; }`)

/** The stand-in's addresses are real ones of the test's network. */
const inTailnet =
  (address, tailscale) =>
  async ({ host, mother }) => {
    await mother.sh('ip address replace 100.64.0.1/10 dev hive')
    await host.sh(
      `ip address replace 100.64.0.2/10 dev eth0 && sed -i 's/${MOTHER_ADDRESS}/${address}/' ${CONFIG}\n${tailscale}`,
    )
  }
const peers = [
  { HostName: 'mother', DNSName: 'mother.example.ts.net.', TailscaleIPs: ['100.64.0.1'], Online: true },
  { HostName: 'printer', DNSName: 'printer.example.ts.net.', TailscaleIPs: ['100.64.0.2'], Online: true },
  null,
]

faultMatrix(startNode, {
  'others can read it': { make: `chmod 644 ${KEY}`, fails: 'node-key', says: /mode 644/ },
  'it has CRLF line ends': { make: `sed -i 's/$/\\r/' ${KEY}`, fails: 'node-key', says: /rewrite/ },
  'it is missing': { make: `rm ${KEY}`, fails: 'node-key', says: /has no key/, paste: importSeed },
  'a few of its bytes are wrong': {
    make: `sed -i -E '5s/^(.{12}).{8}/\\1zzzzzzzz/' ${KEY}`,
    fails: 'node-key',
    says: /damaged/,
    paste: importSeed,
  },
  'others can write it': { make: `chmod 666 ${CONFIG}`, fails: 'ssh-config', says: /ssh refuses its config/ },
  'mother is not listed': { make: `echo '{}' >${REGISTRY}`, fails: 'registry', says: /add mother/ },
  'it is stopped': {
    make: '/etc/init.d/colibri-node stop',
    fails: 'heartbeat',
    says: /start the heartbeat/,
    works: true,
  },

  'it is down': {
    make: inTailnet('100.64.0.1', installTailscale('Stopped', { peers })),
    fails: 'tailscale',
    says: /Tailscale is down/,
    works: true,
    paste: true,
    undo: `${RESTORE}; ${REMOVE_TAILSCALE}`,
  },
  "the address is another machine's": {
    make: inTailnet('100.64.0.2', installTailscale('Running', { peers })),
    fails: 'tailscale',
    says: /100.64.0.2 is printer/,
    paste: true,
    undo: `${RESTORE}; ${REMOVE_TAILSCALE}`,
  },
  "mother's is stopped": { make: onMother(STOP_SSHD), fails: 'sshd', says: /Connection refused/, paste: mendMother },
  'it answers on the port': {
    make: onMother(`${STOP_SSHD}; socat TCP-LISTEN:22,reuseaddr,fork SYSTEM:'echo SSH-2.0-Tailscale; sleep 0.3' &>/dev/null & echo $! >/run/socat.pid
      until ss -ltn | grep -q ':22 '; do sleep 0.02; done`),
    fails: 'tailscale-ssh',
    says: /tailscale set --ssh=false/,
    paste: onMother('kill $(cat /run/socat.pid); while ss -ltn | grep -q ":22 "; do sleep 0.02; done; /usr/sbin/sshd'),
  },
  'the pins are gone': {
    make: `rm ${SSH_DIR}/known_hosts`,
    fails: 'host-key',
    says: /pins no such key/,
    // Upstream's command would pin whatever answers.
    works: null,
    paste: importSeed,
  },
  'mother has a new one': {
    make: onMother(`${STOP_SSHD}; rm /etc/ssh/ssh_host_*; ssh-keygen -qt ed25519 -N "" -f /etc/ssh/ssh_host_ed25519_key
      /usr/sbin/sshd; until [ -s /run/sshd.pid ]; do sleep 0.02; done`),
    fails: 'host-key',
    says: /has changed/,
    async paste(hive, command) {
      await hive.mother.sh(`colibri-bridge mother --seed /root/seed --address ${MOTHER_ADDRESS}`)
      await hive.carry('/root/seed', hive.host)
      await importSeed(hive, command)
    },
    undo: `cp -a ${SSH_DIR}/. /root/ssh`,
  },
  'mother dropped the key, and the node has a live connection': {
    make: (hive) =>
      hive.host
        .sh(`${ssh()} tools </dev/null 2>&-`)
        .then(() => onMother(`sed -i /mother-mcp/d ${AUTHORIZED_KEYS}`)(hive)),
    fails: 'authorized-key',
    says: /Permission denied \(publickey/,
    paste: mendMother,
    undo: ssh('-O exit'),
  },
  'the entry sends a command': {
    make: `jq '.servers.mother.args += ["colibri-mcp"]' ${REGISTRY} >/root/new && cp /root/new ${REGISTRY}`,
    fails: 'allowlist',
    says: /words after the destination/,
    paste: ({ host }, command) => host.sh(`${command} --yes`),
  },
  "mother's wrapper refuses cost reports": {
    make: onMother(
      `sed -i '2i [ "$SSH_ORIGINAL_COMMAND" != report-task-cost ] || { echo rejected: report-task-cost >\\&2; exit 1; }' /usr/local/bin/colibri-mcp-ssh`,
    ),
    fails: 'allowlist',
    says: /refuses `report-task-cost`/,
    works: true,
    paste: mendMother,
  },
  "the ControlPath's folder is missing": {
    make: `sed -i 's#ControlPath .*#ControlPath /var/db/colibri/sockets/%C#' ${CONFIG}
      (${ssh()} tools 2>&1 || :) | grep unix_listener`,
    fails: 'multiplexing',
    says: /sockets is missing/,
    works: true,
    paste: true,
    undo: RESTORE,
  },
})
