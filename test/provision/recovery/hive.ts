// A hive whose mother has a name, which can be pointed to another host.
import { costReport } from '../../support/calls.ts'
import { hostForTest } from '../../support/mother.ts'
import { startNetwork } from '../../support/network.ts'

export const NAME = 'mother.hive.test'
export const BACKUP = '/root/mother.tar'

export const pointName = (host, address) =>
  host.sh(`{ grep -v ${NAME} /etc/hosts; echo '${address} ${NAME}'; } >/root/hosts && cat /root/hosts >/etc/hosts`)

export const carry = async (path, from, to) =>
  to.sh('base64 -d | tar -x -C /', await from.sh(`tar -c -C / ${path.slice(1)} | base64`))

/** The network lies in the node, so that it outlives a mother. */
export async function hiveForTest() {
  const node = await hostForTest('bare', { name: 'stick' })
  const network = await startNetwork(node)
  async function join(image, options = {}) {
    const host = await hostForTest(image, options)
    const address = await network.join(host)
    await pointName(host, address)
    return { ...host, address }
  }
  const mother = await join('mother')
  await mother.sh(`colibri-bridge mother --address ${NAME} && colibri-bridge seed --to /root/kitchen --node kitchen`)
  // The image's own seed, with the shared key, is on no stick.
  await mother.sql("DELETE FROM hive_seeds WHERE address LIKE '127.%'")
  await Promise.all([carry('/root/kitchen', mother, node), pointName(node, mother.address)])
  await node.sh('colibri-bridge node --seed /root/kitchen')
  const report = async (...tasks) =>
    JSON.parse(
      await node.sh(
        'colibri-mcp report-cost --wait 0',
        tasks.map((task_id) => JSON.stringify(costReport({ task_id }))).join('\n'),
      ),
    )
  /** A live connection would go on to the old host. */
  const moveTo = (host) => pointName(node, host.address).then(() => node.sh('pkill -x ssh || :'))
  return { mother, node, join, report, moveTo }
}
