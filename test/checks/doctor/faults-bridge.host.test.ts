// The fault matrix, from the programs to the database.
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import { REGISTRY } from '../../support/mother.ts'
import { faultMatrix } from './doctor.ts'
import { startMother } from './mother.ts'

const HBA = '$(echo /etc/postgresql/*/main/pg_hba.conf)'
const RUNTIME = '/usr/local/lib/colibri'
const RELOAD = 'su - postgres -c "psql -qc \'SELECT pg_reload_conf(), pg_sleep(0.1)\'"'
const sql =
  (query, database) =>
  ({ host }) =>
    host.sql(query, database)
const script = (path, body) => `printf '%s\\n' '#!/bin/sh' '${body}' >${path} && chmod 755 ${path}`

/** Sessions that stay open until somebody ends them. */
const holdSessions =
  (count, user, query = '') =>
  async ({ host }) => {
    await host.sh(`cd /; for n in $(seq ${count}); do
    (echo '${query && `BEGIN; ${query}`}'; sleep 300) 2>&- | PGAPPNAME=holder runuser -u ${user} -- /usr/lib/postgresql/*/bin/psql -d mother_hive &>/dev/null & done`)
    const held = `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'holder' AND query = '${query}'`
    while ((await host.sql(held)) !== `${count}`);
  }
const withSlots = (slots) =>
  `echo 'max_connections = ${slots}' >$(echo /etc/postgresql/*/main/conf.d)/slots.conf && ${STOP_POSTGRES} && ${START_POSTGRES}`

faultMatrix(startMother, {
  'it is stopped': { make: STOP_POSTGRES, fails: 'postgresql', says: /not running/ },
  // A registration would wait 30 s for a slot, and 20 s for the lock.
  'the server has none left': {
    async make(mother) {
      await mother.host.sh(withSlots(10))
      await holdSessions(7, 'postgres')(mother)
    },
    fails: 'connections',
    says: /held by postgres \(7\)/,
    works: null,
    paste: true,
    undo: withSlots(100),
  },
  'the role has none left': {
    make: (mother) =>
      mother.host.sql('ALTER ROLE colibri CONNECTION LIMIT 3').then(() => holdSessions(3, 'colibri')(mother)),
    fails: 'connections',
    says: /used up its 3/,
    works: null,
    paste: true,
  },
  'hive_nodes is locked': {
    make: holdSessions(1, 'postgres', 'LOCK hive_nodes;'),
    fails: 'query',
    says: /locked by process \d+/,
    works: null,
    paste: true,
  },
  'for the database': {
    make: sql('ALTER DATABASE mother_hive SET default_transaction_read_only = on'),
    fails: 'read-only',
    says: /ALTER DATABASE/,
    paste: true,
    undo: sql('ALTER DATABASE mother_hive RESET default_transaction_read_only'),
  },
  'for the server': {
    make: sql('ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf(), pg_sleep(0.1)'),
    fails: 'read-only',
    says: /configuration file/,
    paste: true,
  },
  'the role may not log in': {
    make: sql('ALTER ROLE colibri NOLOGIN'),
    fails: 'database-role',
    says: /ALTER ROLE colibri LOGIN/,
  },
  'hive_nodes is gone': {
    make: async (mother) => {
      await mother.register()
      await sql('DROP TABLE hive_nodes CASCADE')(mother)
    },
    fails: 'schema',
    says: /missing hive_nodes/,
    empties: true,
  },
  'the database is gone': {
    make: sql('DROP DATABASE mother_hive', 'postgres'),
    fails: 'schema',
    says: /CREATE DATABASE/,
    empties: true,
  },
  'the trigger is gone': {
    make: sql('DROP TRIGGER hive_nodes_capabilities ON hive_nodes'),
    fails: 'capabilities',
    says: /create the trigger/,
  },
  'the trigger is disabled': {
    make: sql('ALTER TABLE hive_nodes DISABLE TRIGGER USER'),
    fails: 'capabilities',
    says: /enable the trigger/,
  },
  'no SELECT': {
    make: sql('REVOKE SELECT ON hive_nodes FROM colibri'),
    fails: 'grants',
    says: /GRANT SELECT ON hive_nodes/,
  },
  'no use of the sequence': {
    make: sql('REVOKE ALL ON hive_nodes_id_seq FROM colibri'),
    fails: 'grants',
    says: /USAGE ON SEQUENCE/,
  },
  'the rule is shadowed': {
    make: `sed -i '1i local all colibri ldap ldapserver=localhost ldapbasedn="dc=x" ldapbindpasswd="hunter2"' ${HBA} && ${RELOAD}`,
    fails: 'peer-auth',
    says: /ahead of line 1/,
  },
  'a line would fail the next start': {
    make: `echo 'host all all 127.0.0.1/32 hunter2' >>${HBA}`,
    fails: 'hba-file',
    says: /line \d+ of .*invalid authentication method/,
    works: true,
    paste: true,
  },
  "somebody's constraint refuses the sample": {
    make: sql('ALTER TABLE hive_nodes ADD CONSTRAINT closed CHECK (false) NOT VALID'),
    fails: 'node-register',
    says: /violates check constraint/,
    paste: async ({ host }, command) =>
      host.sql(`ALTER TABLE hive_nodes DROP CONSTRAINT ${/"(\w+)" CHECK/.exec(await host.sh(command))[1]}`),
  },

  'the tool is broken': {
    make: script('/usr/local/bin/node-register-mcp', 'exit 1'),
    fails: 'node-register',
    says: /not ours/,
    works: true,
  },
  'colibri-mcp is missing': {
    make: 'rm /usr/local/bin/colibri-mcp',
    fails: 'mcp-host',
    says: /create \/usr\/local\/bin\/colibri-mcp/,
    works: true,
  },
  'colibri-mcp is not executable': {
    make: 'chmod 644 /usr/local/bin/colibri-mcp',
    fails: 'mcp-host',
    says: /mode 644/,
    works: true,
  },
  'the wrapper refuses a command of the four': {
    make: script('/usr/local/bin/colibri-mcp-ssh', 'echo rejected: $SSH_ORIGINAL_COMMAND >&2; exit 1'),
    fails: 'allowlist',
    says: /wrapper/,
  },
  'it is stale': {
    make: `echo // >>${RUNTIME}/colibri-mcp-ssh.cjs`,
    fails: 'runtime',
    says: /rewrite .*colibri-mcp-ssh.cjs/,
    works: true,
  },
  'colibri can write it': { make: `chown -R colibri ${RUNTIME}`, fails: 'runtime', says: /to root/, works: true },
  'colibri can replace it': {
    make: 'chown colibri /usr/local/lib',
    fails: 'runtime',
    says: /write to \/usr\/local\/lib"/,
    works: true,
    paste: true,
  },
  'its Node is gone': {
    make: `sed -i -E 's#(${RUNTIME}/start) [^ ]+#\\1 /opt/gone/node#' /usr/local/bin/{colibri-mcp,colibri-mcp-ssh,node-register-mcp}`,
    fails: 'runtime',
    says: /Node is gone/,
  },
  'bridge.json is gone': {
    make: 'rm /usr/local/etc/colibri/bridge.json',
    fails: 'bridge-config',
    says: /create .*bridge.json/,
  },
  'all can write to it': {
    make: 'chmod 777 /usr/local/etc/colibri',
    fails: 'config-folder',
    says: /mode 777/,
    works: true,
  },
  'it is damaged': {
    make: `echo '{"servers": {"a": {"env": {"TOKEN": hunter2' >${REGISTRY}`,
    fails: 'registry',
    says: /not valid JSON/,
    works: true,
    paste: ({ host }, command) => host.sh(`${command} --yes`),
  },
  'one is dead, and one repeats its secret': {
    make: `${script('/usr/local/bin/tattler', 'read line; echo "{\\"jsonrpc\\":\\"2.0\\",\\"id\\":0,\\"error\\":{\\"code\\":1,\\"message\\":\\"bad token $TOKEN\\"}}"')}
      jq '.servers += {dome: {command: "/opt/gone"}, tattler: {command: "tattler", env: {TOKEN: "hunter2"}}}' ${REGISTRY} >/root/new && cp /root/new ${REGISTRY}`,
    fails: 'hosted-servers',
    says: /dome: \/opt\/gone does not exist[\s\S]*tattler: bad token \*\*\*/,
    works: true,
    paste: true,
  },
})
