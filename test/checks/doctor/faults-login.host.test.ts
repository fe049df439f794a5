// The fault matrix, from the network to the keys.
import { callerWith } from '../../support/calls.ts'
import { AUTHORIZED_KEYS } from '../../support/mother.ts'
import { faultMatrix, installTailscale, REMOVE_TAILSCALE } from './doctor.ts'
import { configureSshd, pasteAndWait, startMother } from './mother.ts'

const policy = (top, end, says, from = '127.0.0.1') => ({
  async make(mother) {
    await mother.host.sh(`ip address replace ${from} dev lo`)
    mother.from = from
    await configureSshd(top, end)(mother)
  },
  fails: 'sshd-policy',
  says,
  paste: pasteAndWait,
  undo: configureSshd(''),
})
const SHARED_LINE = `grep mother-mcp ${AUTHORIZED_KEYS}`

faultMatrix(startMother, {
  'Tailscale is stopped': {
    make: installTailscale('Stopped'),
    fails: 'tailscale',
    says: /BackendState is Stopped/,
    works: true,
    paste: true,
    undo: REMOVE_TAILSCALE,
  },
  'Tailscale SSH has the port': {
    make: installTailscale('Running', { runSsh: true }),
    fails: 'tailscale-ssh',
    says: /RunSSH/,
    works: true,
    paste: true,
    undo: REMOVE_TAILSCALE,
  },
  'it is stopped': {
    make: 'kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done',
    fails: 'sshd',
    says: /not running/,
  },

  'AllowUsers, with no Include at the top': policy('AllowUsers root', '', /AllowUsers is set on line 1 of/),
  'DenyUsers by name': policy('DenyUsers guest colibri', '', /DenyUsers colibri shuts/),
  'PubkeyAuthentication, DenyGroups and AuthenticationMethods': policy(
    'PubkeyAuthentication no\nDenyGroups col*',
    'Match Group colibri\n AuthenticationMethods password',
    /DenyGroups.*PubkeyAuthentication.*AuthenticationMethods/,
  ),
  'AuthorizedKeysFile under Match LocalPort': policy(
    '',
    'Match LocalPort 22\n AuthorizedKeysFile /etc/ssh/keys/%u',
    /AuthorizedKeysFile does not name/,
  ),
  'ForceCommand under Match User': policy(
    '',
    'Match User colibri\n ForceCommand /bin/echo hunter2',
    /under Match User colibri/,
  ),
  'the tailnet is singled out, and loopback passes': policy(
    '',
    'Match Address 100.64.0.0/10\n PubkeyAuthentication no',
    /for the tailnet/,
    '100.70.0.5',
  ),
  'a private network is singled out': policy('', 'Match Address 10.9.*\n DenyUsers *', /for 10\.9\.\*/, '10.9.0.5'),
  'it is too low for the hive': {
    make: ({ host }) =>
      host.sql(
        "INSERT INTO hive_nodes (hostname, last_seen) SELECT 'many' || n, now() FROM generate_series(1, 150) AS n",
      ),
    fails: 'max-startups',
    says: /MaxStartups is 10:30:100/,
    works: true,
    paste: pasteAndWait,
    undo: ({ host }) => host.sql("DELETE FROM hive_nodes WHERE hostname LIKE 'many%'"),
  },

  'the account is gone': { make: 'userdel --force colibri', fails: 'account', says: /create the account/ },
  'a nologin shell': { make: 'usermod -s /usr/sbin/nologin colibri', fails: 'login-shell', says: /nologin/ },
  'an expired account': { make: 'usermod -e 2020-01-01 colibri', fails: 'account-unlocked', says: /is expired/ },
  'a password that must be changed': { make: 'chage -d 0 colibri', fails: 'account-unlocked', says: /is expired/ },
  'a locked account, without PAM': {
    make: (mother) => mother.host.sh('usermod -L colibri').then(() => configureSshd('UsePAM no')(mother)),
    fails: 'account-unlocked',
    says: /is locked/,
    undo: configureSshd(''),
  },
  'a home that all can write': { make: 'chmod 777 /var/db/colibri', fails: 'strict-modes', says: /mode 777/ },
  "a .ssh of somebody else's": {
    make: 'chown nobody /var/db/colibri/.ssh',
    fails: 'strict-modes',
    says: /\.ssh to colibri/,
  },
  "authorized_keys is root's, with mode 600": {
    make: `chown root ${AUTHORIZED_KEYS}`,
    fails: 'strict-modes',
    says: /it has uid 0/,
  },

  'the shared key has no line': {
    make: `sed -i /mother-mcp/d ${AUTHORIZED_KEYS}`,
    fails: 'authorized-key',
    says: /lacks 1 live key/,
  },
  'the test key is gone': {
    make: 'rm /var/db/colibri-bridge/keys/probe',
    fails: 'private-keys',
    says: /make the test key/,
    works: true,
  },
  'our key is unconfined': {
    make: `sed -i '/mother-mcp/s/,restrict/,environment="A=hunter2"/' ${AUTHORIZED_KEYS}`,
    fails: 'key-confinement',
    says: /a line with the key SHA256/,
    works: true,
  },
  'our key is there twice': {
    make: `line=$(${SHARED_LINE} | grep -o 'ssh-ed25519 .*'); sed -i "1i $line" ${AUTHORIZED_KEYS}`,
    fails: 'key-confinement',
    says: /duplicated/,
    works: true,
  },
  "other people's keys can forward": {
    make: `for options in '' 'restrict,port-forwarding ' 'command="true" '; do
      rm -f /root/k*; ssh-keygen -qt ed25519 -N '' -C guest -f /root/k; echo "$options$(cat /root/k.pub)" >>${AUTHORIZED_KEYS}; done`,
    fails: 'key-confinement',
    says: /line 3 .*line 4 .*line 5 /,
    works: true,
  },
  'a file of keys for every account': {
    make: (mother) =>
      mother.host
        .sh('cp /etc/ssh/ssh_host_ed25519_key.pub /etc/ssh/admins')
        .then(() => configureSshd('AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/admins')(mother)),
    fails: 'key-confinement',
    says: /keys in \/etc\/ssh\/admins can log in/,
    works: true,
    paste: pasteAndWait,
    undo: configureSshd(''),
  },
  'the shared key has used up its quota': {
    make: ({ host }) =>
      host.sql(
        "INSERT INTO hive_usage SELECT fingerprint, now() AT TIME ZONE 'UTC', 500000, 0 FROM hive_keys WHERE name ~ '\\d{8}$' ON CONFLICT (fingerprint) DO UPDATE SET used_rows = 500000",
      ),
    fails: 'key-quota',
    says: /daily quota is used up: mother-mcp/,
    paste: true,
  },
  'the shared key has expired': {
    make: `sed -i '/mother-mcp/s/,restrict/&,expiry-time="20200101"/' ${AUTHORIZED_KEYS} && colibri-bridge mother`,
    fails: 'key-expiry',
    says: /20200101/,
    async paste(mother, command) {
      await mother.host.sh(`${command} --yes && colibri-bridge seed --shared --to /root/seed --address 127.0.0.1 --yes`)
      mother.caller = await callerWith(mother.host)
    },
  },
  'sshd runs on an older config': {
    make: (mother) =>
      configureSshd('DenyUsers colibri')(mother).then(() => mother.host.sh('cp /root/sshd_config /etc/ssh')),
    fails: 'ssh-login',
    says: /config on disk allows it/,
    paste: pasteAndWait,
  },
})
