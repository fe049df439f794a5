// Running `seed` and `keys` on a throwaway mother.
export function commandsOn(host) {
  const commands = {
    /** Seeds /root/NAME, and throws unless that succeeds. */
    seed: (name, flags = `--node ${name}`) =>
      host.sh(`colibri-bridge seed --to /root/${name} --address 127.0.0.1 ${flags}`),
    keys: async (words) => JSON.parse(await host.sh(`colibri-bridge keys ${words} --json`)),
    liveKeys: () => host.sql('SELECT name, fingerprint FROM hive_keys WHERE revoked_at IS NULL ORDER BY name'),
    fingerprintIn: (name) => host.sh(`ssh-keygen -lf /root/${name}/colibri/ssh/mother-mcp | cut -d' ' -f2`),
  }
  return commands
}
