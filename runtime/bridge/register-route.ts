import type { Caller } from './caller.ts'
import { serveDirect } from './direct.ts'
import { registerTool } from './register.ts'

export const registerCaller = (caller: Caller): Promise<boolean> => serveDirect(registerTool(caller))
