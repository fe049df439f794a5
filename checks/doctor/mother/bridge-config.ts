import { BRIDGE_CONFIG } from '../../../runtime/shared/names.ts'
import { stepCheck } from './host.ts'

export const bridgeConfig = stepCheck({
  id: 'bridge-config',
  group: 'Programs',
  title: 'the bridge knows where PostgreSQL listens',
  needs: ['connections', 'config-folder'],
  covers: ['bridge-config'],
  problem: `${BRIDGE_CONFIG} is missing or wrong`,
})
