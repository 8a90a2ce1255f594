export * as RpcPolicy from "./RpcPolicy.ts"
