import { confirm } from './cli/ask.ts'
import { runCommand } from './cli/command.ts'
import { NOTHING_PROVISIONED, PROVISION_FLAGS, provision } from './cli/provision.ts'
import { requireRoot } from './host/accounts.ts'
import { accountStep } from './steps/account.ts'
import { gatewayCommandStep } from './steps/gateway/launcher.ts'
import { GATEWAY_ACCOUNT, GATEWAY_HOME } from './steps/gateway/layout.ts'
import { serviceManager } from './steps/gateway/managers.ts'
import { proveReady } from './steps/gateway/ready.ts'
import { serviceFileStep, serviceStep } from './steps/gateway/service.ts'
import { settingsStep } from './steps/gateway/settings.ts'
import { runtimeStep } from './steps/runtime.ts'
import { removalOf } from './steps/step.ts'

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
    return provision(steps, flags, serviceManager.isUp() ? { id: 'ready', run: proveReady } : undefined)
  },
})
