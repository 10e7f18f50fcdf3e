index:
  engine: pgvector
  primary: {service: db}
  readReplicas: {image: 'pgvector/pgvector:pg17', storage: 1Gi, secretName: replication}
rendered:
  annotations: {shorttail.dev/template: 7e80f92b, shorttail.dev/helper-image: 'helper:1', shorttail.dev/region: west}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '15901'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/replica: chat-replica-west}
    spec:
      containers:
      - env:
        - {name: SHORTTAIL_REGION, value: west}
        - {name: SHORTTAIL_PRIMARY_HOST, value: db}
        - {name: SHORTTAIL_PRIMARY_PORT, value: '5432'}
        - {name: PGHOST, value: $(SHORTTAIL_PRIMARY_HOST)}
        - {name: PGPORT, value: $(SHORTTAIL_PRIMARY_PORT)}
        - name: PGUSER
          valueFrom:
            secretKeyRef: {name: replication, key: username}
        - name: PGPASSWORD
          valueFrom:
            secretKeyRef: {name: replication, key: password}
        - {name: PGDATA, value: /replica/data}
        - {name: REPLICA_PORT, value: '5432'}
        name: postgres
        image: pgvector/pgvector:pg17
        command:
        - sh
        - -c
        - |
          # Runs a streaming replica of the PostgreSQL at $$PGHOST, seeding it first if need be.
          set -eu
          shared=/run/shorttail

          rm -f "$$shared/restart"
          if [ -e "$$shared/behind" ]; then mv "$$shared/behind" "$$shared/reseeding"; fi
          if [ ! -e "$$PGDATA/PG_VERSION" ] || [ -e "$$shared/reseeding" ]; then
            echo "Seeding from $$PGHOST"
            rm -rf "$$PGDATA.new"
            pg_basebackup --pgdata="$$PGDATA.new" --checkpoint=fast --no-password
            touch "$$PGDATA.new/standby.signal"
            # An earlier copy goes only once its successor is whole.
            if [ -e "$$PGDATA" ]; then mv "$$PGDATA" "$$PGDATA.old"; fi
            mv "$$PGDATA.new" "$$PGDATA"
            rm -f "$$shared/reseeding"
          fi
          rm -rf "$$PGDATA.old"
          chmod 700 "$$PGDATA"
          cd "$$PGDATA"
          touch postgresql.conf pg_ident.conf
          # Left by another container, in which the same process number meant something else.
          rm -f postmaster.pid

          # The primary's rules for clients, and a way in for the sidecar.
          echo "local all all trust" > "$$shared/hba.conf"
          cat pg_hba.conf >> "$$shared/hba.conf" || echo "host all all all scram-sha-256" >> "$$shared/hba.conf"

          # A standby refuses to start with lower limits than its primary's.
          limits=$$(LC_ALL=C pg_controldata | sed -nE 's/_xacts/_transactions/; s/_xact/_transaction/
            s/^(max_[a-z_]+) setting: +([0-9]+)$$/--\1=\2/p')
          if [ -e "$$shared/limits" ]; then limits=$$(cat "$$shared/limits"); fi

          # The slot is temporary: when this replica goes, the primary keeps no log for it.
          exec postgres --listen-addresses='*' --port="$$REPLICA_PORT" --hot-standby=on \
            --hba-file="$$shared/hba.conf" --unix-socket-directories="$$shared" --archive-mode=off \
            --primary-conninfo="application_name=shorttail-$$SHORTTAIL_REGION" --primary-slot-name= \
            --wal-receiver-create-temp-slot=on "$$@" $$limits
        - standby
        args: []
        ports:
        - {name: index, containerPort: 5432}
        readinessProbe:
          exec:
            command: [sh, -c, test ! -e /run/shorttail/foreign && pg_isready -q -h /run/shorttail -p 5432
                -d postgres]
          periodSeconds: 3
          timeoutSeconds: 5
        livenessProbe:
          exec:
            command: [test, '!', -e, /run/shorttail/restart]
          periodSeconds: 3
          timeoutSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: shared, mountPath: /run/shorttail}
        - {name: data, mountPath: /replica}
        - {name: shm, mountPath: /dev/shm}
      - env:
        - {name: SHORTTAIL_REGION, value: west}
        - {name: SHORTTAIL_PRIMARY_HOST, value: db}
        - {name: SHORTTAIL_PRIMARY_PORT, value: '5432'}
        - {name: PGHOST, value: $(SHORTTAIL_PRIMARY_HOST)}
        - {name: PGPORT, value: $(SHORTTAIL_PRIMARY_PORT)}
        - name: PGUSER
          valueFrom:
            secretKeyRef: {name: replication, key: username}
        - name: PGPASSWORD
          valueFrom:
            secretKeyRef: {name: replication, key: password}
        name: lag
        image: helper:1
        command: [python3, -m, shorttail.lag]
        args: [/run/shorttail, '5432', '15901']
        ports:
        - {name: metrics, containerPort: 15901}
        resources:
          requests: {cpu: 10m, memory: 48Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: shared, mountPath: /run/shorttail}
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsUser: 999, fsGroup: 999}
      volumes:
      - name: shared
        emptyDir: {}
      - name: shm
        emptyDir: {medium: Memory}
      nodeSelector: {topology.kubernetes.io/region: west}
