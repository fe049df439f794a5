import { BaseSequencer } from 'vitest/node'

const SLOW = /killed|package|upgrade|blocked|faults-|main-job|newest/

/** On a first run vitest knows no durations, and a long file that starts last leaves the other cores idle. */
export class SlowestFirst extends BaseSequencer {
  async sort(files) {
    // The browser's waits for a large download.
    const urgency = (name) => (SLOW.test(name) ? 1 : name.includes('browser') ? -1 : 0)
    const of = ({ moduleId }) => urgency(moduleId.split('/').at(-1))
    return (await super.sort(files)).sort((a, b) => of(b) - of(a))
  }
}
