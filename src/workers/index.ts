export * as Jobs from "./Jobs.ts"
export * as WorkerPool from "./WorkerPool.ts"
