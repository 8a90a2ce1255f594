delivery:
  timeout: 1.5s
  bulkhead:
    limit: 12
    queue:
      max-wait: 250ms
  breaker:
    failure-rate: 25%
