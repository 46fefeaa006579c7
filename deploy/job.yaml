# Runs a program as 4 ranks, one to a pod. Name your image below, and then:
#
#   kubectl apply -f deploy/job.yaml
#   head -c 24 /dev/urandom | base64 | sed 's/.*/stringData: {secret: "&"}/' |
#     kubectl patch secret heat --patch-file /dev/stdin
#
# The Secret is empty here so that no two users have the same. The pods start once
# it has been filled.
apiVersion: v1
kind: Secret
metadata:
  name: heat
---
# A headless Service gives the pods names: heat-0.heat, heat-1.heat and so on.
apiVersion: v1
kind: Service
metadata:
  name: heat
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: heat
---
apiVersion: batch/v1
kind: Job
metadata:
  name: heat
spec:
  completionMode: Indexed
  completions: 4 # as GORUN_SIZE
  parallelism: 4 # all ranks run at once
  backoffLimit: 0 # a new pod cannot join a job that has begun
  template:
    spec:
      subdomain: heat # the Service
      restartPolicy: Never
      containers:
        - name: rank
          image: registry.example.com/heat
          command: ["/heat", "--size", "2048", "--output="]
          env:
            - name: GORUN_SIZE
              value: "4"
            - name: GORUN_ADDRESS
              value: "heat-0.heat:7700"
            - name: GORUN_JOIN_TIMEOUT # for nodes to be found and images pulled
              value: "15m"
            - name: GORUN_SECRET
              valueFrom:
                secretKeyRef:
                  name: heat
                  key: secret
