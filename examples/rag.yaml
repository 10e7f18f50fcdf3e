# Retrieval-augmented answers. The application runs beside the engine in each pod, and searches a
# replica of the index that Shorttail keeps in the pod's own region.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: rag}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}
    budget:
      target: 1s
      stages:
        - {name: retrieval, target: 50ms}   # timed by the index's search latency
  model:
    name: rag
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
    podTemplate:
      metadata:
        annotations: {prometheus.io/port: "8080"}
      spec:
        containers:
          - name: application
            image: shorttail                # any image with aiohttp, psycopg and prometheus-client
            command: [python3, /application/rag.py]
            env:
              - {name: PGUSER, value: reader}
              - {name: PGPASSWORD, value: example}
            ports: [{name: metrics, containerPort: 8080}]
            readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
            lifecycle: {preStop: {sleep: {seconds: 5}}}
            volumeMounts: [{name: application, mountPath: /application}]
        volumes:
          - {name: application, configMap: {name: rag}}
  regions:
    - {name: east}
    - {name: west, networkLatency: 60ms}
  retrieval: {index: docs, colocation: Required, application: InPod, port: 8080}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [rag.example.com]
---
apiVersion: shorttail.dev/v1alpha1
kind: VectorIndex
metadata: {name: docs}
spec:
  engine: pgvector
  primary: {service: docs-db, port: 5432}
  readReplicas:
    placement: FollowInference
    image: pgvector/pgvector:pg17
    storage: 1Gi
    secretName: docs-replication
  allowedRegions: [east, west]              # where copies of the data may be made
  maxLag: 5s
---
apiVersion: v1
kind: Secret
metadata: {name: docs-replication}
stringData: {username: replicator, password: example}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rag}
data:
  rag.py: |
    import asyncio
    import os

    from aiohttp import ClientSession, ClientTimeout, web
    from prometheus_client import CollectorRegistry, Histogram, generate_latest
    from psycopg_pool import AsyncConnectionPool

    ENGINE = "http://127.0.0.1:8000"
    INDEX = "host={SHORTTAIL_INDEX_HOST} port={SHORTTAIL_INDEX_PORT} dbname=postgres"
    NEAREST = "select passage from passages order by embedding <=> embed(%s) limit 2"

    registry = CollectorRegistry()
    searches = Histogram(
        "db_client_operation_duration_seconds", "Searches", ["db_system_name"], registry=registry
    ).labels("postgresql")


    async def main():
        # The read address moves only new connections, so none is kept for long.
        pool = AsyncConnectionPool(
            INDEX.format(**os.environ), max_lifetime=10, kwargs={"autocommit": True}, open=False
        )
        await pool.open()

        async def retire_idle_connections():
            while True:
                await asyncio.sleep(2)
                await pool.check()

        engine = ClientSession(ENGINE, timeout=ClientTimeout())

        async def answer(request):
            body = await request.json()
            with searches.time():
                async with pool.connection() as index:
                    rows = await index.execute(NEAREST, [body["messages"][-1]["content"]])
                    passages = " ".join([passage async for (passage,) in rows])
            body["messages"].insert(0, {"role": "system", "content": f"Answer from: {passages}"})
            async with engine.post(request.path, json=body) as upstream:
                headers = {"Content-Type": upstream.content_type, "X-Passages": passages}
                response = web.StreamResponse(status=upstream.status, headers=headers)
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
            return response

        async def metrics(_):
            # With the engine's, because scrape annotations name only one port.
            async with engine.get("/metrics") as upstream:
                return web.Response(text=await upstream.text() + generate_latest(registry).decode())

        application = web.Application()
        application["retiring"] = asyncio.create_task(retire_idle_connections())
        application.add_routes([web.post("/v1/chat/completions", answer), web.get("/metrics", metrics)])
        return application


    web.run_app(main(), port=8080, access_log=None, handler_cancellation=True)
---
# The rest is a throwaway primary, in place of the one that you run.
apiVersion: v1
kind: ConfigMap
metadata: {name: docs-db}
data:
  replication.sh: |
    echo "host replication replicator all scram-sha-256" >> "$PGDATA/pg_hba.conf"
  schema.sql: |
    create extension vector;
    create role replicator replication login password 'example';
    create role reader login password 'example' in role pg_read_all_data;

    -- Hashed word stems stand in for an embedding model.
    create function embed(text) returns vector(256) immutable return (
      select array_agg(coalesce(hits, 0) order by slot)::real[]
      from generate_series(0, 255) slot left join (
        select hashtext(stem) & 255 slot, count(*) hits
        from unnest(tsvector_to_array(to_tsvector('english', $1))) stem group by 1
      ) words using (slot)
    );
    create table passages (
      passage text,
      embedding vector(256) generated always as (embed(passage)) stored
    );
    insert into passages values
      ('Refunds reach your card within five working days.'),
      ('Reset a forgotten password from the sign-in page.'),
      ('Parcels ship from Dublin and arrive in two days.'),
      ('Invoices are emailed on the first of each month.');
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: docs-db}
spec:
  selector:
    matchLabels: {app: docs-db}
  template:
    metadata:
      labels: {app: docs-db}
    spec:
      nodeSelector: {topology.kubernetes.io/region: east}
      containers:
        - name: postgres
          image: pgvector/pgvector:pg17
          env: [{name: POSTGRES_PASSWORD, value: example}]
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 2}
          volumeMounts: [{name: setup, mountPath: /docker-entrypoint-initdb.d}]
      volumes:
        - {name: setup, configMap: {name: docs-db}}
---
apiVersion: v1
kind: Service
metadata: {name: docs-db}
spec:
  selector: {app: docs-db}
  ports: [{port: 5432}]
