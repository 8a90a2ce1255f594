# These override policies.ts, and the environment overrides these: DELIVERY_BULKHEAD_LIMIT=12 npm run shop
operations:
  bulkhead:
    limit: 40
    queue:
      size: 200
      max-wait: 1s
    per-key:
      limit: 20
      queue: 40

delivery:
  timeout: 250ms
  deadline: 300ms
  bulkhead:
    limit: 8
  breaker:
    failure-rate: 50%
    open-for: 2s

rendering:
  bulkhead:
    limit: 2
