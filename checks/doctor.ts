// Finds and mends what is broken. The command itself is doctor/command.ts.
import { currentBuildOf } from '../provision/bundle/runtime-file.ts'

// Loading the sources one by one takes longer than all checks together.
const built = import.meta.url.endsWith('.ts') && currentBuildOf('doctor')
await (built ? import(built) : import('./doctor/command.ts'))
