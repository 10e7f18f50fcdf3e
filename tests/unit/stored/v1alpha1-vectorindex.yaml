observedGeneration: 2
conditions:
- {type: Ready, status: 'True', reason: Serving, message: The primary can be read., lastTransitionTime: '2025-06-02T00:00:10Z',
  observedGeneration: 2}
reason: CopyStale
primaryRegion: east
readyCopies: 2/2
worstLag: 40s
retrieval: p95 20-50ms
regions: [east]
copies:
- {service: docs-db, ready: true, regions: [east], fresh: true}
- {service: docs-replica-west, ready: true, regions: [west], fresh: false, lag: 40s, note: It is 40s behind.}
readAddresses:
- {region: west, host: docs-read-west.team.svc, port: 5432, leadsTo: docs-db, retrieval: p95 20-50ms}
