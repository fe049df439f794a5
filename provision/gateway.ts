import { confirm } from './cli/ask.ts'
import { runCommand } from './cli/command.ts'
import { NOTHING_PROVISIONED, PROVISION_FLAGS, provision } from './cli/provision.ts'
import { removalOf } from './engine/step.ts'
import { requireRoot } from './host/accounts.ts'
import { gatewayCommandStep } from './steps/gateway/launcher.ts'
import { canStartService, proveReady, serviceFileStep, serviceStep } from './steps/gateway/service.ts'
import { GATEWAY_ACCOUNT, GATEWAY_HOME, settingsStep } from './steps/gateway/settings.ts'
import { accountStep } from './steps/shared/account.ts'
import { runtimeStep } from './steps/shared/runtime.ts'

await runCommand({
  name: 'gateway',
  summary: 'Install the gateway as an unprivileged service. Running it again changes only what differs.',
  flags: { ...PROVISION_FLAGS, uninstall: { help: 'stop and remove the service; the settings and the pins stay' } },
  emptyResult: NOTHING_PROVISIONED,
  async run(flags) {
    requireRoot(flags.check ? "Reading the gateway's settings" : 'Installing the gateway')
    const steps = [
      accountStep(GATEWAY_ACCOUNT, GATEWAY_HOME),
      runtimeStep({ plain: ['ssh-mcp'] }),
      settingsStep,
      gatewayCommandStep,
      serviceFileStep,
      serviceStep,
    ]
    if (flags.uninstall) {
      if (!flags.check) await confirm('Remove the gateway from this host? Its settings and pins stay.', flags.yes)
      return provision(removalOf(steps), flags)
    }
    return provision(steps, flags, canStartService() ? { id: 'ready', run: proveReady } : undefined)
  },
})
