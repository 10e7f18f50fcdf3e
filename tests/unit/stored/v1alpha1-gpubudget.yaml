observedGeneration: 1
conditions:
  - type: DemandMet
    status: "False"
    reason: ShortOfGPUs
    message: "These members lack so many GPUs: shared-summaries (2)."
    lastTransitionTime: "2025-06-02T09:00:00Z"
    observedGeneration: 1
reason: ShortOfGPUs
inUse: 4
spare: 0
short: shared-summaries (2)
members:
  - {namespace: ns, name: shared-chat, inUse: 3, wanted: 3, granted: 3, spare: 0, short: 0}
  - {namespace: ns, name: shared-summaries, inUse: 1, wanted: 3, granted: 1, spare: 0, short: 2}
