observedGeneration: 1
appliedGeneration: 1
conditions:
- {type: Ready, status: 'True', reason: Serving, message: 6 replicas can take traffic., lastTransitionTime: '2025-06-02T00:05:10Z',
  observedGeneration: 1}
- {type: SLAMet, status: 'True', reason: WithinTarget, message: 'p95 time to first token is <250ms, which
    meets 750ms.', lastTransitionTime: '2025-06-02T00:47:00Z', observedGeneration: 1}
- {type: MetricsAvailable, status: 'True', reason: Scraped, message: Prometheus has fresh metrics from
    the pods., lastTransitionTime: '2025-06-02T00:05:10Z', observedGeneration: 1}
- {type: CapacityAvailable, status: 'False', reason: GPUUnavailable, message: 'west: No GPUs.', lastTransitionTime: '2025-06-02T00:40:20Z',
  observedGeneration: 1}
- {type: RouteAccepted, status: 'True', reason: Accepted, message: The gateway has accepted the route.,
  lastTransitionTime: '2025-06-02T00:00:10Z', observedGeneration: 1}
- {type: SoleWriter, status: 'True', reason: Uncontested, message: Nothing else is seen to write to the
    pools., lastTransitionTime: '2025-06-02T00:00:10Z', observedGeneration: 1}
summary: p95 time to first token is <250ms, which meets 750ms; 4 of 5 replicas ready, with traffic shifted
  to west 37%, fallback 61%.
reason: GPUUnavailable
holding: More replicas are ordered and not ready yet.
sla:
  state: Met
  latency: p95 <250ms
  target: 750ms
  window: 2m
  compliancePeriod: 24h
  objectives:
  - {name: p95 time to first token, state: Met, reason: WithinTarget, target: 750ms, observed: <250ms,
    samples: 1100, message: 'p95 time to first token is <250ms, which meets 750ms.', action: Enforce}
  recent:
  - {time: '2025-06-02T00:40:10Z', state: Breached, level: 3.3}
  - {time: '2025-06-02T00:47:00Z', state: Met, level: 0.33}
replicas: {ready: 4, desired: 5, display: 4/5, forLoad: 3, arithmetic: 'Largest of minimum 1, demand 3
    (8.5 req/s, 3.6 a replica) = 3; ordered 5: east 3 (Demand), west 2 (Demand).'}
shifted: west 37%, fallback 61%
requestsPerSecond: 8.5
capacity: {requestsPerSecond: 3.6, source: Learned, tokensPerRequest: 200.0, bestTokensPerSecond: 770.0,
  tokensPerSecond: 711.0, learnedFor: 331ff3ff}
forecast: {message: 'It takes 10 minutes of request counts, up to the present.'}
coldStart:
  leadTime: 6m45s
  recentSeconds: [300, 300, 300, 300, 300]
  measuredUntil: '2025-06-02T00:43:00Z'
signals: {waiting: 0, queueGrowthPerMinute: 0, tailRatio: 1.9, outputTokens: 200}
metrics:
  scraped: 0/4
  scrapeInterval: 15s
  matchers: {}
pools:
- name: east
  region: east
  replicas: 3
  ready: 3
  weight: 2
  requestsPerSecond: 0.13
  state: Breached
  objectives:
  - {name: p95 time to first token, state: Breached, reason: OverTarget, target: 750ms, observed: 750ms-2.5s,
    samples: 19}
  note: Limited to 2% of traffic while others have room.
  cut: {limitPercent: 2.0, since: '2025-06-02T00:40:10Z', relapses: 0, rising: false, overloaded: false,
    retrieval: false}
- name: west
  region: west
  replicas: 2
  ready: 1
  weight: 37
  requestsPerSecond: 3.1
  state: Met
  objectives:
  - {name: p95 time to first token, state: Met, reason: WithinTarget, target: 750ms, observed: <250ms,
    samples: 390}
  note: No GPUs.
  shortage: {fits: 1, since: '2025-06-02T00:40:20Z', reason: GPUUnavailable, message: No GPUs.}
- name: small-east
  region: east
  fallback: true
  replicas: 2
  ready: 2
  weight: 61
  requestsPerSecond: 5.2
  state: Met
  objectives:
  - {name: p95 time to first token, state: Met, reason: WithinTarget, target: 750ms, observed: <250ms,
    samples: 650}
- name: small-west
  region: west
  fallback: true
  replicas: 0
  ready: 0
  weight: 0
  requestsPerSecond: 0.0
  state: Idle
  objectives:
  - {name: p95 time to first token, state: Idle, reason: TooFewSamples, target: 750ms, samples: 0}
fallback:
  trafficPercent: 61
  since: '2025-06-02T00:40:10Z'
  servesName: true
  capacity: {requestsPerSecond: 3.6, source: Learned, tokensPerRequest: 200.0, bestTokensPerSecond: 753.0,
    tokensPerSecond: 710.0, learnedFor: 8911f496}
  coldStart:
    leadTime: 6m45s
    recentSeconds: [300, 300]
    measuredUntil: '2025-06-02T00:45:10Z'
decisions:
- {time: '2025-06-02T00:45:40Z', reason: Demand, message: 'Scaled east from 4 to 3. Largest of minimum
    1, demand 3 (8.6 req/s, 3.6 a replica) = 3; ordered 6: east 3 (Demand), west 3 (Demand).'}
- {time: '2025-06-02T00:47:10Z', reason: Demand, message: Scaled west from 3 to 2. The scheduler has found
    room for 1 there.}
