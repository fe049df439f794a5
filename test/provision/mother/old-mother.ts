import { callerWith } from '../../support/calls.ts'
import { hostForTest } from '../../support/mother.ts'

export const OLD_KEY = '/var/db/colibri/.ssh/mother-mcp'

/** An old mother, and a stick in the field that has called it. */
export async function oldMother() {
  const host = await hostForTest('old-mother')
  await host.write(
    '/root/field/colibri/ssh/config',
    `Host mother\nUser colibri\nIdentityFile ${OLD_KEY}\nStrictHostKeyChecking accept-new\nLogLevel error\n`,
  )
  await host.sh(`cp ${OLD_KEY} /root/field/colibri/ssh`)
  const stick = await callerWith(host, '/root/field')
  await stick.register({ hostname: 'stick', machine_id: 'm1', hw_profile: { ram_gb: 32 } })
  await stick.report({})
  return { host, stick }
}
