// Installs the gateway as a service: npx zx provision/gateway.ts --check

import { runCommand } from './cli/command.ts'
import type { ProvisionFlags } from './cli/provision.ts'
import { NOTHING_PROVISIONED, provision, provisionCommand, uninstall } from './cli/provision.ts'
import { requireRoot } from './host/accounts.ts'
import { gatewayCommandStep } from './steps/gateway/launcher.ts'
import { canStartService, proveReady, serviceFileStep, serviceStep } from './steps/gateway/service.ts'
import { GATEWAY_ACCOUNT, GATEWAY_HOME, settingsStep } from './steps/gateway/settings.ts'
import { accountStep } from './steps/shared/account.ts'
import { runtimeStep } from './steps/shared/runtime.ts'

/** All that a run may change, in order. */
const STEPS = [
  // An account of its own, which reaches neither the hive's database nor its keys.
  accountStep(GATEWAY_ACCOUNT, GATEWAY_HOME),
  runtimeStep({ plain: ['ssh-mcp'] }),
  // /usr/local/etc/colibri/ssh-mcp.env, which is yours once it exists.
  settingsStep,
  gatewayCommandStep,
  // A systemd unit or an rc.d script. A restart waits for the running calls.
  serviceFileStep,
  serviceStep,
]

async function main(flags: ProvisionFlags): Promise<void> {
  requireRoot(flags.check ? "Reading the gateway's settings" : 'Installing the gateway')
  if (flags.uninstall) return uninstall(STEPS, flags, 'Remove the gateway from this host? Its settings and pins stay.')
  return provision(STEPS, flags, canStartService() ? { id: 'ready', run: proveReady } : undefined)
}

const program = provisionCommand('gateway', 'Install the gateway as an unprivileged service.', '--check')
  .option('--uninstall', 'stop and remove the service; the settings and the pins stay')
  .action(main)

await runCommand(program, NOTHING_PROVISIONED)
