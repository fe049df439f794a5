import { expect, test } from 'vitest'
import { canGetNewestPostgres } from '../../support/images.ts'
import { hbaPathOf, hostForTest, provision, provisionOk } from '../../support/mother.ts'

const RULE = 'local mother_hive colibri peer\n'

test.runIf(canGetNewestPostgres())("pg_hba's includes and patterns never shadow our rule", async () => {
  const host = await hostForTest('newest-servers')
  expect(Number(await host.sql('SHOW server_version_num', 'postgres'))).toBeGreaterThan(160_000)
  const path = await hbaPathOf(host)
  const included = path.replace('pg_hba.conf', 'hba.d/10.conf')
  await host.write(included, 'local all colibri reject\n')
  const admin = 'local all postgres peer\n'
  for (const shadow of [
    'include_dir hba.d\n',
    'include_if_exists "hba.d/10.conf"\n',
    'local "/^mother_.{1,9}$" /^col reject\n',
  ]) {
    await host.write(path, admin + shadow + RULE)
    await provisionOk(host)
    expect(await host.read(path)).toBe(admin + RULE + shadow + RULE)
    expect((await provisionOk(host, '--check')).changed).toBe(0)
  }

  await host.write(path, `${admin}include_dir hba.d\n`)
  await host.write(included, '# fine\nlocal all all pear\n')
  expect((await provision(host)).stderr).toContain(`line 2 of ${included}`)
})
