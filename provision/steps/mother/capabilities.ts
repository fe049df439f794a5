import pg from 'pg'
import type { Change, Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { functionSql, hasOurBody, isOurs, storedFunctions } from '../../postgres/functions.ts'

const DERIVE = 'derive_capabilities'

interface Trigger {
  name: string
  function: string
  enabled: boolean
}

export function capabilitiesStep(postgres: Postgres): Step {
  const change = (summary: string, sql: string): Change => ({
    summary,
    apply: () => postgres.use((client) => client.query(sql)),
  })

  function triggerChanges(triggers: Trigger[], triggerFunction: string, name: string, events: string): Change[] {
    const calling = triggers.filter((trigger) => trigger.function === triggerFunction)
    if (calling.length === 0) {
      const sql = `CREATE OR REPLACE TRIGGER "${name}" BEFORE ${events} ON hive_nodes FOR EACH ROW EXECUTE FUNCTION ${triggerFunction}()`
      return [change(`create the trigger ${name}, which calls ${triggerFunction}()`, sql)]
    }
    return calling
      .filter(({ enabled }) => !enabled)
      .map((off) =>
        change(
          `enable the trigger ${off.name}`,
          `ALTER TABLE hive_nodes ENABLE TRIGGER ${pg.escapeIdentifier(off.name)}`,
        ),
      )
  }

  return {
    id: 'capabilities',
    title: `${DERIVE}() fills in the capabilities of each node`,
    async inspect() {
      const [derive] = await storedFunctions(postgres, [DERIVE])
      const isAdopted = derive && !hasOurBody(derive)
      const triggers = await postgres.rows<Trigger>(
        `SELECT tgname AS name, tgfoid::regproc::text AS function, tgenabled IN ('O', 'A') AS enabled FROM pg_trigger
         WHERE tgrelid = coalesce(to_regclass('hive_nodes'), to_regclass('usb_nodes'))`,
      )
      const changes = [
        ...(derive && (isAdopted || isOurs(derive)) ? [] : [change(`create ${DERIVE}()`, functionSql(DERIVE))]),
        ...triggerChanges(triggers, DERIVE, 'hive_nodes_capabilities', 'INSERT OR UPDATE OF hw_profile'),
      ]
      if (!isAdopted) return { changes }
      return {
        // Triggers fire in the order of their names.
        changes: [
          ...changes,
          ...triggerChanges(triggers, 'colibri_wrap_again', '00_colibri_wrap_again', 'UPDATE'),
          ...triggerChanges(triggers, 'colibri_own_rules', 'zz_colibri_own_rules', 'INSERT OR UPDATE'),
        ],
        notes: [
          `${DERIVE}() is not ours, and is kept. Nodes with our hardware probe get their capabilities from our rules.`,
        ],
      }
    },
  }
}
