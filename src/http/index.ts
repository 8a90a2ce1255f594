export * as ClientPolicy from "./ClientPolicy.ts"
export * as ServerPolicy from "./ServerPolicy.ts"
export * as StatusRoute from "./StatusRoute.ts"
