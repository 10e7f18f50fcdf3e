# A managed pod with the usual latency tuning, and a verdict that is exact at 600ms.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: extract}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, percentile: 99, target: 600ms}
      - {metric: OutputTokensPerSecond, minTokensPerSecond: 20}
  model:
    name: extract
    engine: vLLM
    image: vllm/vllm-openai:v0.35.0
    source: Qwen/Qwen2.5-7B-Instruct-AWQ
    gpus: 1
    replicas: {min: 1, max: 6}
    args:
      - --quantization=awq_marlin
      - --enable-prefix-caching
      - '--speculative-config={"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 4}'
    bucketEdges:
      timeToFirstToken: [50ms, 100ms, 200ms, 400ms, 600ms, 1s, 2s, 5s, 20s]
    startupTimeout: 20m
    drain: 5m
    rollout: ReplaceFirst        # there is no spare GPU for a surge
    huggingFaceToken: {name: hugging-face}
    # cache: {claimName: model-cache}
    podTemplate:
      metadata:
        annotations: {karpenter.sh/do-not-disrupt: "true"}
      spec:
        containers:
          - name: engine
            resources:
              requests: {cpu: "4", memory: 24Gi}
  prewarm:
    scaleDownDelay: 15m
    requests:
      - system: You extract the people named in a text, as JSON.
        prompt: Ada wrote to Charles.
        maxTokens: 32
        body:
          response_format:
            type: json_schema
            json_schema:
              name: people
              schema: {type: array, items: {type: string}}
---
apiVersion: v1
kind: Secret
metadata: {name: hugging-face}
stringData: {token: ""}          # yours, for gated models
